/*
 * Where a runtime switches between its coroutines. plan() recognizes it in a file and plans hooks,
 * none of which is a return probe. decode() turns their hits into transitions, for an engine that
 * knows no runtime. What a runtime does not report is shown as unknown, and never as 0.
 *
 * To add one:
 *   1. Give the runtime a struct coroutine_hooks, and chain one more for each other scheduler.
 *   2. Keep its own state with state_of(), in the `states` of the thread, the process or the run.
 *   3. Say with note_unseen() what it recognizes but cannot follow.
 *   4. Add it to the sentences in coroutines.h, and a workload to tests/e2e/test_coroutines.py.
 */
#pragma once

#include "abi/coroutines.h"
#include "base/states.h"
#include "collect/command_files.h"
#include "features/coroutines/engine.h"
#include "features/coroutines/events.h"
#include "model/option.h"
#include "model/runtime.h"
#include "pipeline/decoder.h"
#include "process/namer.h"

#define COROUTINES_ORDER 30 /* of their plan */

struct open_span {
	u64 cfa, id;
	u32 runtime;
	enum transition_kind outcome; /* so far; the runtime's own to keep */
};

struct hooked_thread {
	VEC(struct open_span) spans;
	struct map states;
};

/* The decoder's state for a process. */
struct hooked_process {
	struct decoder_process base;
	struct coroutine_engine engine;
	struct namer *namer;
	struct map *run_states;		   /* these outlast processes and windows */
	const struct address_space *space; /* as of each hit */
	struct map threads;
	struct map frames; /* locations and wait sites, by keys of the runtimes' choosing */
	struct map states;
	struct async_calls *async_calls; /* NULL until it is needed */
	const char *unseen; /* a note on coroutines that hits have shown, but cannot follow */
};

/* Coroutines that cannot be followed, so that they are not taken for none. Any one sign will do. */
struct unfollowed {
	const char *what;
	const char *files[3];	/* patterns for a file's name */
	const char *symbols[2]; /* parts of mangled names. With a dot first, suffixes of C++'s */
	const char *text;	/* in a stripped program of Rust's: the path in one of its panics */
};

struct coroutine_hooks {
	const char *name; /* as recordings and summaries give it */
	/* Returns whether the file uses it. The binary's names are loaded. */
	bool (*plan)(struct hook_planning *planning);
	void (*decode)(struct hooked_process *process, const struct probe_hit *hit);
	bool reports_wakes, hides_failures, hides_parents;
	bool preempts;		 /* so a pause need not be a wait */
	bool has_bare_reasons;	 /* only the runtime's own words, and not as add_reason() gives them
				  */
	bool reads_machine_code; /* so plan() needs machine.follows_all_runtimes */
	struct unfollowed unfollowed; /* where it has no plan() that works */
	/* These two may be NULL. For a stripped program with no known runtime: a note, or NULL. */
	const char *(*explain_stripped)(const struct binary *binary);
	/* Appends the files with hooks that this program will load only once it runs. */
	void (*add_late_files)(const char *program, path_list *files);
	const struct coroutine_hooks *next;
};

#define for_each_coroutine_hooks(each)                                 \
	for_each_runtime(runtime_)                                     \
		for (const struct coroutine_hooks *each =              \
			     hooks_for(runtime_, &coroutines_feature); \
		     each; each = each->next)

/* Never NULL, even for a name that only another version knows. */
const struct coroutine_hooks *coroutine_hooks_named(const char *name);

/* Returns whether the file uses any, even one that cannot be followed. */
bool plan_coroutines(struct plan *plan, struct binary *binary);

/* The rest is for the runtimes. */

/* It fills in who and when. */
void emit_transition(struct hooked_process *process, const struct probe_hit *hit,
		     struct transition transition);

static inline void emit_change(struct hooked_process *process, const struct probe_hit *hit,
			       enum transition_kind kind, u64 id)
{
	emit_transition(process, hit, (struct transition){kind, .id = id});
}

/* The ID of the thread's innermost coroutine of the hit's runtime. */
bool find_running(struct hooked_process *process, const struct probe_hit *hit, u64 *id);
/* 0 if that one of the hit's runtime is not known to be alive. */
u32 known_location(struct hooked_process *process, const struct probe_hit *hit, u64 id);
struct hooked_thread *hooked_thread_of(struct hooked_process *process, const struct probe_hit *hit);

/* Emits that it runs. */
void begin_span(struct hooked_process *process, const struct probe_hit *hit, struct transition run);
/* False if none was open at the hit's frame address. The caller emits how it ended. */
bool end_span(struct hooked_process *process, const struct probe_hit *hit, struct open_span *span);
/* NULL if there is none. */
struct open_span *innermost_span(struct hooked_process *process, const struct probe_hit *hit);

u32 location_named(struct hooked_process *process, struct source_frame source);
/* Of the plan's place with that key. */
u32 planned_location(struct hooked_process *process, const struct probe_hit *hit, u64 key);
/* Of the function that holds an address in the process. */
u32 function_frame_at(struct hooked_process *process, u64 address);

/* For a fetch arg at an instruction: its function's return address. The binary must be loaded. */
struct operand return_address_at(const struct binary *binary, u64 address);
/* The frame of the call that returns to that address in the process; 0 for 0. */
u32 frame_of_call(struct hooked_process *process, u64 return_address);
/* Native frames as a chain: without their addresses, so that all copies of a line are one place. */
u32 chain_of_frames(struct catalog *catalog, const u32 *frames, size_t count);

/*
 * Where each async call is a coroutine of its own, these give it the chain of those that await it:
 * see awaiters.c.
 */

/* The IDs are the catalog's. Any of the three may be 0. */
struct await_site {
	u32 file, line, reason;
};

/* After it has begun to run. */
void awaiter_resumes(struct hooked_process *process, const struct probe_hit *hit, u64 id);
/* It emits the pause. */
void awaiter_pauses(struct hooked_process *process, const struct probe_hit *hit, u64 id,
		    struct await_site site);
/*
 * It holds for the pause that `id` is in, or else for its next. One that several await stays with
 * the first. False unless both are known to be alive.
 */
bool awaiter_awaits(struct hooked_process *process, const struct probe_hit *hit, u64 id,
		    u64 awaited);
/* Whether it has been seen to run, or has been awaited. */
bool has_been_awaiter(struct hooked_process *process, u64 id);
/* Or its ID is used again. */
void awaiter_ends(struct hooked_process *process, const struct probe_hit *hit, u64 id);
