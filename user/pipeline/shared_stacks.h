/*
 * The stacks that BPF sends once, and that later records refer to by their IDs. Each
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
	/* The frames of some that were trimmed. Only their uses can show that they are common. */
	struct parked_stack *parked[PARKED_STACK_SLOTS]; /* a ring, from the oldest on */
	size_t oldest_parked;
	struct map parked_by_id;
	size_t added; /* since the last sweep */
	u64 swept_at, swept_late_at;
};

/* What a feature uses its stacks for. */
struct stack_use {
	enum event_kind kind;
	bool is_late; /* a record may refer to one that was taken up to MAX_EVENT_SPAN before */
};

/* The last UNIQUE_STACK of a thread. The feature keeps it in its state for that thread. */
struct own_stack {
	u64 id;
	struct named_stack named;
};

void shared_stacks_deinit(struct shared_stacks *shared);
/* Makes the processes' stacks those of the trimmer's catalog, which has been emptied. */
void shared_stacks_renew(struct shared_stacks *shared, struct live_tasks *tasks,
			 const struct catalog *old);

/* It keeps or drops the catalog's pending stack. */
void shared_stacks_add(struct shared_stacks *shared, struct live_process *process,
		       struct own_stack *own, u64 id, struct stack_use use,
		       struct named_stack named);
/* For one use, which counts as so many occurrences. False if it is not known. */
bool shared_stacks_find(struct shared_stacks *shared, struct live_process *process,
			const struct own_stack *own, u64 id, struct stack_use use, u64 occurrences,
			struct named_stack *named);
/* Call it after each batch. Forgets those that BPF would send again before it referred to them. */
void shared_stacks_sweep(struct shared_stacks *shared, struct live_tasks *tasks, u64 now);

/* As trim_stack(), for one that is meant for an event of that kind. */
struct named_stack trim_named_stack(struct stack_trimmer *trimmer, enum event_kind kind,
				    struct named_stack named, u64 occurrences);
