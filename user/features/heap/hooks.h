/*
 * A source of allocations is two functions, as a runtime of coroutines is: one plans its probes in
 * a file, and the other turns their hits into operations on the process's blocks.
 */
#pragma once

#include "collect/probes/plan_type.h"
#include "features/heap/live_blocks.h"
#include "features/heap/live_mappings.h"
#include "model/catalog.h"
#include "planner/hook_hit.h"
#include "runtimes/malloc/hidden_heaps.h"

/* Whether a file's calls reach an allocator without passing through our preloaded library. */
enum bypass {
	NO_BYPASS,
	BYPASSES,
	BYPASSES_IF_LINKED, /* it calls such as mallocx, if the process has a second allocator */
	BYPASS_KINDS
};

/* What plan_heap() finds out about a file. */
struct heap_traits {
	bool has_own_malloc; /* it is a program, so no library can take that over */
	bool exports_malloc, is_static;
	bool calls_c; /* from Go, beyond what its standard library does */
	enum bypass bypass;
	const struct hidden_heap *hidden; /* or NULL */
};

struct heap_planning {
	struct hook_planning hooks;
	bool is_exact; /* or the probes are in only for short windows, and frees are left out */
	bool may_probe_returns;
	/* What was found. */
	bool has_allocator;
	struct heap_traits traits;
};

/* Beside a stack's own flags: our library made the call. */
#define STACK_MAY_BE_LIBRARY_S (1U << 24)

/* The readings at the beginning of a span. */
struct begun_call {
	u64 time;
	u64 values[4];
};

/* Set the first five members and the two outputs, and zero the rest. */
struct heap_process {
	struct catalog *catalog;
	u64 sample_bytes;
	/* It takes the block, or tells of it without keeping it. */
	void (*allocate)(struct heap_process *process, struct allocation *block);
	void (*free_unknown)(struct heap_process *process, const struct allocation *block);
	void (*miss)(struct heap_process *process, const char *note); /* some are out of sight */
	u64 untracked;			   /* blocks or spans that could not be followed */
	const struct address_space *space; /* as of each hit */
	struct live_blocks blocks;
	struct live_mappings mappings;
	struct map begun_calls, last_frees;
	struct map type_names;
	u64 world_stopped_at, gc_began_at;
	enum { GC_IDLE, GC_STARTING, GC_MARKING, GC_ENDING } gc_phase;
};

#define UNPROBED_BYPASS                                                                           \
	"a plugin or a library reaches the allocator directly, and the probes for that were not " \
	"in "                                                                                     \
	"all the time, so some of its allocations and frees may be missing; --alloc=exact with "  \
	"--max-overhead off sees all"

struct heap_source {
	void (*plan)(struct heap_planning *planning);
	void (*decode)(struct heap_process *process, const struct hook_hit *hit);
};

extern const struct heap_source mapping_source, pool_source, library_source, bypass_source,
	go_heap_source, go_sample_source;

extern const struct plan_type sampler_plan, allocator_plan, bypass_plan;

/* The probes that see every allocation. */
void plan_heap(struct heap_planning *planning);
/* Those at the places where a target samples its own. */
void plan_heap_samplers(struct heap_planning *planning);
/* Those for what goes past our library. Their sites' owner is bypass_source. */
void plan_heap_bypass(struct heap_planning *planning);
bool is_sampling_library(const char *path);
void decode_heap_hook(struct heap_process *process, const struct hook_hit *hit);
void heap_process_deinit(struct heap_process *process);

/* In allocators.c. */

void plan_allocators(struct heap_planning *planning);
/* Returns whether it frees a block that was not known. */
bool decode_allocator(struct heap_process *process, const struct hook_hit *hit,
		      const struct probe_record *record);

/* In go_heap.c. */

bool go_calls_c(const struct binary *binary);

/* The rest is for the sources. */

/* All that the hit tells of it. `flags` are an enum block_flag. */
struct allocation allocation_at(const struct hook_hit *hit, u64 address, u64 size, u32 flags);
void begin_call(struct heap_process *process, const struct hook_hit *hit);
/* False if its beginning was not seen. */
bool end_call(struct heap_process *process, const struct hook_hit *hit, struct begun_call *call);

static inline struct freeing freeing_at(const struct hook_hit *hit)
{
	return (struct freeing){hit->time, hit->tid};
}

static inline u32 seen_by(enum heap_method method)
{
	return method << BLOCK_METHOD_SHIFT;
}

static inline u32 in_space(enum memory_space space)
{
	return space << BLOCK_SPACE_SHIFT;
}
