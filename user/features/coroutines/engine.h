/*
 * Follows one process's coroutines through their transitions, and emits each run, wait, birth
 * and end as an event. It knows no runtime, and takes any order of transitions: what makes no sense
 * is passed over, and a time that is uncertain is left out.
 *
 * A location is a frame in the catalog. Memory follows the coroutines that are alive.
 */
#pragma once

#include "model/catalog.h"
#include "model/details.h"

#define MAX_LIVE_COROUTINES 10000000 /* in a process; later ones are counted as lost */

enum transition_kind {
	TRANSITION_CREATED,
	TRANSITION_WOKEN,
	TRANSITION_RUNNING,
	TRANSITION_PAUSED,
	TRANSITION_COMPLETED,
	TRANSITION_FAILED,
	TRANSITION_CANCELLED,
	TRANSITION_STILLBORN,
};

enum transition_flag {
	/* Of one that runs: those of its runtime never nest, so any other on the thread pauses. */
	TAKES_THREAD = 1 << 0,
	/* The same, but any other is the scheduler itself, and is forgotten. */
	DISOWNS_OUTER = 1 << 1,
	STARTS_CREATION = 1 << 2, /* the run may be no more than setting it up */
	KEEPS_THREAD = 1 << 3,	  /* of a pause: what the thread does next is still its doing */
	IS_READY = 1 << 4,	  /* of a creation or a pause: it can run at once */
	/* One that is not known is adopted. Without this it is taken to have finished earlier. */
	PROVES_ALIVE = 1 << 5,
	RELOCATES = 1 << 6, /* its location is better than the one that it was created with */
	/* Of a pause: it awaits other coroutines, whose chains begin with its own. */
	AWAITS_OTHERS = 1 << 7,
	/* Of a pause: the wait has begun earlier, and more is known about it now. */
	RESTATES = 1 << 8,
	LACKS_LEVELS = 1 << 9, /* of a pause: the last were cut off */
};

/* One async function in the chain at a pause. */
struct await_level {
	u64 instance; /* the address of its state, which a later call may get again */
	u32 frame;    /* with the line of its await */
	u32 position; /* of that await. It rises as the function goes on, but for loops */
	u32 depth;    /* from 0. One that is no deeper than the last begins another branch */
	bool may_be_generator; /* whose steps are no calls */
};

struct transition {
	enum transition_kind kind;
	u32 flags;
	u64 time, id;
	u32 tid;
	u32 drops;    /* if two transitions agree on it, none was lost between them */
	u32 runtime;  /* string; each has IDs of its own */
	u32 location; /* 0 if the transition does not give it */
	u32 labels;
	u32 spawner; /* of a creation: a frame. Without it, that is the parent's location */

	/* Of a pause, and 0 if unknown. The first two are as in struct task_view. */
	u32 reason, chain;
	u32 wait_site;
	const struct await_level *levels; /* outermost first, if the chain is of async functions */
	size_t level_count;
};

/*
 * A coroutine's lineage is a stack in the catalog: its own location innermost, under each other
 * location that any of its ancestors had, once. So no ancestor has to be kept, and an endless chain
 * of spawns comes to a lineage that no longer changes.
 *
 * A zeroed one, given a `catalog`, is empty. Only its maps need freeing.
 */
struct lineages {
	struct catalog *catalog;
	struct map sites;  /* by chain, + 1 */
	struct map known;  /* by (the parent's lineage, location) */
	bool is_cut_short; /* past a limit, only the parent's location is kept */
};

/* The samples and waits within one run, to find where most of it went: hot_stacks.c. */
struct hot_stack {
	u32 stack, labels, flags;
	u64 weight_ns;
};

typedef VEC(struct hot_stack) hot_stack_list;

void hot_stacks_add(hot_stack_list *stacks, struct hot_stack more);
/* The one at the end of the heaviest path of functions. Zeroed if there is none. */
struct hot_stack hottest_stack(const hot_stack_list *stacks, const struct catalog *catalog);

#define STALLS_KEPT 5 /* of each location, in each epoch, however short they are */

struct location {
	u64 live;
	u32 runtime;
	bool has_changed;
	u64 epoch, longest[STALLS_KEPT]; /* rising */
};

struct coroutine {
	u64 id, serial;
	u64 created_at; /* 0 if it was adopted */
	u64 exec_ns;
	u64 since;    /* its last transition */
	u64 woken_at; /* 0 unless it is ready */
	u32 runtime, lineage, labels;
	u32 spawner;
	u32 reason, chain, wait_site; /* of its last pause */
	u32 drops;
	u32 runner; /* the thread, or 0 while it is paused */
	bool is_waiting, awaits_others;
	bool awaits_first_run; /* it has a parent, and has not run yet */
};

/* Set the first four, and zero the rest. */
struct coroutine_engine {
	struct lineages *lineages;
	u64 slower_than_ns; /* every run that long is a stall; 0 for the usual ones */
	/* The event lacks its PID and its payload. */
	void (*emit)(void *context, struct event *event, struct details *details);
	void *context;
	struct map coroutines, threads, locations;
	struct map older; /* pauses, by coroutine, until `listed_at` */
	u64 listed_at;	  /* 0 unless all that were alive at first have been listed */
	u64 serial;
	u64 refused;
	u32 drops; /* of the latest transition */
};

void coroutines_take(struct coroutine_engine *engine, const struct transition *transition);
/*
 * For one that was found in memory, at a time which the transitions have yet to reach. It is
 * adopted at `listed_at`, with that pause, unless it has had a transition of its own by then.
 */
void coroutines_expect(struct coroutine_engine *engine, const struct transition *pause);

/* NULL if it is not known to be alive. */
const struct coroutine *coroutines_find(const struct coroutine_engine *engine, u32 runtime, u64 id);
/* The innermost that the thread runs, or NULL. */
const struct coroutine *coroutines_on(const struct coroutine_engine *engine, u32 tid);
/* The ID of the runtime's innermost one on the thread. */
bool coroutines_running(const struct coroutine_engine *engine, u32 tid, u32 runtime, u64 *id);
/* 0 if it is not known to be alive. */
u32 coroutines_location_of(const struct coroutine_engine *engine, u32 runtime, u64 id);
/* The location that the thread is working for, or 0. */
u32 coroutines_location_on(const struct coroutine_engine *engine, u32 tid);
/* For a sample or a wait. With `is_queued`, its thread was ready and had no CPU. */
void coroutines_observe(struct coroutine_engine *engine, const struct event *event, bool is_queued);

void coroutines_end_thread(struct coroutine_engine *engine, u32 tid, u64 time, u32 drops);
/* Emits how many are alive at each location that has had any lately, and the long waits so far. */
void coroutines_count(struct coroutine_engine *engine, u64 time);
/* Ends the runs and the waits, counts, and leaves it empty, with nothing to free. */
void coroutines_end_all(struct coroutine_engine *engine, u64 time, u32 drops);
