/*
 * A runtime of coroutines is two functions: one recognizes it in a file and plans its hooks, and
 * the other turns their hits into transitions. Adding one is a file, and a row in
 * coroutine_runtime.c.
 */
#pragma once

#include "base/ranges.h"
#include "features/coroutines/engine.h"
#include "features/coroutines/runtime_facts.h"
#include "planner/hook_hit.h"
#include "process/namer.h"

struct open_span {
	u64 level, id;
	u32 runtime;
	enum transition_kind outcome; /* so far; the runtime's own to keep */
};

struct hooked_thread {
	VEC(struct open_span) spans;
	u64 ended_id;	 /* whose next run is only its destruction */
	u32 spawned_at;	 /* the location for the next that it creates */
	bool has_raised; /* in its current run */
	/* For Rust. */
	u64 caught_panic;     /* the payload of the last */
	VEC(u64) blocked_on;  /* the futures in block_on, the innermost last */
	size_t unwound_count; /* of those, how many there were at a panic that is not yet caught */
	bool has_called_block_on;
};

/* It outlasts processes and windows, as only a site's first hits in a run carry its file. */
struct marked_places {
	struct map files;     /* by site */
	struct map locations; /* by the hash of a name and its binary */
};

/* Set the engine and the next four, and zero the rest. */
struct hooked_process {
	struct coroutine_engine engine;
	struct namer *namer;
	struct marked_places *marked;
	const struct address_space *space; /* as of each hit */
	u32 pid;
	struct map threads;
	struct map frames; /* locations and wait sites, by keys of the runtimes' choosing */
	struct ranges fibers;
	u64 main_stack;
	const char *unseen; /* a note on coroutines that hits have shown, but cannot follow */
};

struct coroutine_runtime {
	const char *name;
	/* Returns whether the file uses it. The binary's names are loaded. */
	bool (*plan)(struct hook_planning *planning);
	void (*decode)(struct hooked_process *process, const struct hook_hit *hit);
};

extern const struct coroutine_runtime go_coroutines, tokio_coroutines, cpp_coroutines,
	asyncio_coroutines, python_coroutines, chronos_coroutines, asyncdispatch_coroutines,
	ucontext_coroutines, boost_coroutines, marked_coroutines, block_on_coroutines;

/* Returns whether the file uses any, even one that cannot be followed. */
bool plan_coroutines(struct plan *plan, struct binary *binary);
void decode_hook(struct hooked_process *process, const struct hook_hit *hit);
void hooked_process_end_thread(struct hooked_process *process, u32 tid, u64 time, u32 drops);
/* Ends all that is open, and leaves nothing to free. */
void hooked_process_end(struct hooked_process *process, u64 time, u32 drops);

/* The rest is for the runtimes. */

/* It fills in who and when. */
void tell(struct hooked_process *process, const struct hook_hit *hit, struct transition transition);
/* The ID of the thread's innermost coroutine of the hit's runtime. */
bool find_running(struct hooked_process *process, const struct hook_hit *hit, u64 *id);
/* 0 if that one of the hit's runtime is not known to be alive. */
u32 known_location(struct hooked_process *process, const struct hook_hit *hit, u64 id);
struct hooked_thread *hooked_thread_of(struct hooked_process *process, const struct hook_hit *hit);

/* Tells that it runs. */
void begin_span(struct hooked_process *process, const struct hook_hit *hit, struct transition run);
/* False if none was open at the hit's level. The caller tells how it ended. */
bool end_span(struct hooked_process *process, const struct hook_hit *hit, struct open_span *span);
/* NULL if there is none. */
struct open_span *innermost_span(struct hooked_process *process, const struct hook_hit *hit);

u32 location_named(struct hooked_process *process, struct source_frame source);
/* Of the plan's place with that key. */
u32 planned_location(struct hooked_process *process, const struct hook_hit *hit, u64 key);
/* The innermost frame at an address in the process, or the function that holds it. */
u32 innermost_frame_at(struct hooked_process *process, u64 address);
u32 function_frame_at(struct hooked_process *process, u64 address);
