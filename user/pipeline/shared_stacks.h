/*
 * The stacks of waits and allocations that BPF sends once, and then refers to by their IDs. Each
 * process has a map of its own; this keeps all of those small, however many stacks there are.
 */
#pragma once

#include "pipeline/live_tasks.h"
#include "pipeline/stack_trimmer.h"

#define PARKED_STACK_SLOTS 1024

/* A zeroed one, given a trimmer, is empty. */
struct shared_stacks {
	struct stack_trimmer *trimmer;
	enum stack_end why_missing; /* one is: the cause of the latest loss */
	u64 *sent;		    /* the ID in each of BPF's slots */
	/* The frames of some that were trimmed. Only their uses can tell that they are common. */
	struct parked_stack *parked[PARKED_STACK_SLOTS]; /* a ring, from the oldest on */
	size_t oldest_parked;
	struct map parked_by_id;
	size_t added; /* since the last sweep */
	u64 swept_at, swept_waits_at;
};

void shared_stacks_deinit(struct shared_stacks *shared);
/* For a catalog that has been emptied. */
void shared_stacks_restart(struct shared_stacks *shared);

/* `kind` is EVENT_WAIT or EVENT_ALLOCATION. It closes the catalog's draft. */
void shared_stacks_add(struct shared_stacks *shared, struct live_process *process, u64 id,
		       enum event_kind kind, struct named_stack named);
/* For one use, which is worth so many sightings. False if it is not known. */
bool shared_stacks_find(struct shared_stacks *shared, struct live_process *process, u64 id,
			u64 sightings, struct named_stack *named);
/* Call it after each batch. Forgets those that BPF would send again before it referred to them. */
void shared_stacks_sweep(struct shared_stacks *shared, struct live_tasks *tasks, u64 now);

/* As trim_stack(), for one that is meant for an event of that kind. */
struct named_stack trim_named_stack(struct stack_trimmer *trimmer, enum event_kind kind,
				    struct named_stack named, u64 sightings);
