/*
 * Where a runtime allocates and frees. plan() recognizes it in a file and plans probes, and
 * decode() turns their hits into operations on the process's live allocations. A runtime whose heap
 * cannot be followed says so, so that its memory is not taken for none.
 *
 * To add one:
 *   1. Give the runtime a struct heap_hooks, and chain one more for each other way of allocating.
 *   2. In plan(), serve the kinds of plan that it can, and set has_allocator.
 *   3. Keep its own state with state_of(), in the process's `states`.
 *   4. Add a workload to tests/e2e/test_allocations.py.
 */
#pragma once

#include "abi/heap.h"
#include "base/states.h"
#include "features/heap/live_allocations.h"
#include "model/runtime.h"
#include "pipeline/decoder.h"
#include "process/namer.h"

/* Memory that no probe or library can follow, as a file manages it by itself. */
struct hidden_heap {
	const char *note; /* what is missing and what to do, to follow the file's name; may be "" */
	const char *symbol;  /* which its file defines even when stripped, if it is known by one */
	const char *setting; /* NULL, or how a variable begins with which it uses malloc instead */
};

#define TRY_GROWTH "; --alloc=growth shows which stacks make memory grow"
#define OWN_HEAP(runtime) runtime " keeps its objects in a heap of its own, so they are missing"

/* Whether a file's calls reach an allocator without passing through our preloaded library. */
enum bypass {
	NO_BYPASS,
	BYPASSES,
	BYPASSES_IF_LINKED, /* it calls such as mallocx, if the process has a second allocator */
	BYPASS_KINDS
};

/* What a plan of PROBE_ALLOCATORS finds out about a file. */
struct heap_traits {
	bool has_own_malloc; /* it is a program, so no library can take that over */
	bool exports_malloc, is_static;
	enum bypass bypass;
	const struct hidden_heap *hidden; /* or NULL */
	/* What its own sampler misses unless our library is there too; or NULL. */
	const struct hidden_heap *unsampled;
};

enum heap_plan_kind {
	PROBE_ALLOCATORS, /* these see every allocation */
	PROBE_SAMPLERS,	  /* where a target samples its own */
	PROBE_BYPASS,	  /* allocators too, for the calls that go past our library */
};

struct heap_planning {
	struct hook_planning hooks;
	enum heap_plan_kind kind;
	bool is_exact; /* or the probes are attached only in short windows, and see no frees */
	bool may_probe_returns;
	/* What was found. */
	bool has_allocator;
	bool is_refused; /* its heap cannot be followed, and a note of the plan's says why */
	struct heap_traits traits;
};

/* Beside a stack's own flags: our library made the call. */
#define STACK_MAY_PASS_LIBRARY (1U << 24)

/* The fetch args at the beginning of a span. */
struct begun_call {
	u64 time;
	u64 values[4];
};

/* The decoder's state for a process. */
struct heap_process {
	struct decoder_process base;
	struct namer *namer;
	u64 sample_bytes;
	bool has_events;
	bool is_bypassed;   /* it has our library, and probes for what goes past that */
	const char *unseen; /* the latest note */
	u64 untracked;	    /* allocations or spans that could not be followed */
	const struct address_space *space; /* as of each hit */
	struct live_allocations live;
	struct map begun_calls;
	struct map last_frees; /* by thread: freed as that ends */
	struct map states;
};

#define UNPROBED_BYPASS                                                                       \
	"a plugin or a library reaches the allocator directly, and the probes for that were " \
	"not in all the time, so some of its allocations and frees may be missing; "          \
	"--alloc=exact with --max-overhead off sees all"

/* Any member may be NULL. */
struct heap_hooks {
	void (*plan)(struct heap_planning *planning);
	void (*decode)(struct heap_process *process, const struct probe_hit *hit);
	/* How the names of its frames begin that stand between a probe and the caller. */
	const char *const *own_frames;
	/*
	 * For the site of an allocation, by name, as a replay has only the recording: how the names
	 * of its allocator and containers begin; then, separated by commas, the functions that
	 * allocate any type for their caller, and those whose allocations it keeps for reuse.
	 */
	const char *const *library_frames;
	const char *generic_functions, *pooling_functions;
	struct hidden_heap hidden; /* if it has a symbol */
	/* If memory that this frame maps holds the objects of many callers: a name for it. */
	const char *(*arena_name)(const struct catalog *catalog, const struct frame *frame);
	const struct heap_hooks *next;
};

#define for_each_heap_hooks(each)                                                              \
	for_each_runtime(runtime_)                                                             \
		for (const struct heap_hooks *each = hooks_for(runtime_, &heap_feature); each; \
		     each = each->next)

void plan_heap(struct heap_planning *planning);
bool is_sampling_library(const char *path);

/* The rest is for the runtimes. */

#define TAKES_ORIGIN (SITE_TAKES_STACK | SITE_TAKES_LABELS) /* of an allocation */

/* Keeps the allocation until it is freed or, if frees are not seen, only reports it. */
void heap_allocate(struct heap_process *process, struct allocation *alloc);
/* For a free of what was not known to be allocated. */
void heap_free_unknown(struct heap_process *process, const struct allocation *alloc);
/* Some allocations cannot be seen, and the note says why. */
void heap_report_unseen(struct heap_process *process, const char *note);
/* Its plan is of PROBE_BYPASS. */
bool is_bypass_hit(const struct probe_hit *hit);
/* All that the hit says of it. `flags` are an enum allocation_flag. */
struct allocation allocation_at(const struct probe_hit *hit, u64 address, u64 size, u32 flags);
void begin_call(struct heap_process *process, const struct probe_hit *hit);
/* False if its beginning was not seen. */
bool end_call(struct heap_process *process, const struct probe_hit *hit, struct begun_call *call);

static inline struct freeing freeing_at(const struct probe_hit *hit)
{
	return (struct freeing){hit->at.time, hit->at.tid};
}

static inline u32 seen_by(enum heap_method method)
{
	return method << ALLOC_METHOD_SHIFT;
}

static inline u32 in_space(enum memory_space space)
{
	return space << ALLOC_SPACE_SHIFT;
}
