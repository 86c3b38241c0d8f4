/*
 * Keeps the results within their room, by taking the outer frames off rare stacks.
 *
 * IDs are never taken back, so it decides as each stack comes. Until the room is short it changes
 * nothing. From then on a stack that is new must earn its place by being seen again, the more often
 * the less room is left. Until it has, it keeps as many inner frames as have earned theirs, under a
 * frame named TRIMMED_MARK, and ends as STACK_TRIMMED. It always keeps the function that the event
 * is charged to: such as the one that ran. Nothing else about an event changes.
 */
#pragma once

#include "analysis/results.h"

/* What a new stack keeps: some callers, no more than the line that it is charged to, or all. */
enum trimming_tier { TIER_CALLERS, TIER_LINES, TIER_WHOLE, TIER_LIMIT };

/* Zeroed but for `results`, it trims nothing. In the end, free `occurrences`. */
struct stack_trimmer {
	struct results *results;
	u64 room; /* for results_footprint(); 0 for no limit. It may change at any time */
	u64 spent[TIER_LIMIT]; /* since the room ran short */
	struct occurrence *occurrences;
	size_t slot_count;
};

/* For results that have been emptied. The limits on their whole size still hold. */
void stack_trimmer_restart(struct stack_trimmer *trimmer);

/* What the results take, in bytes, with all that the costliest output needs to be made of them. */
u64 results_footprint(const struct results *results);
/* The part of that which is taken only while an output is made. */
static inline u64 footprint_of_outputs(u64 footprint)
{
	return footprint / 3 * 2;
}

bool stack_trimmer_is_short(const struct stack_trimmer *trimmer);
/* Not even a common stack gets in any more. */
bool stack_trimmer_is_full(const struct stack_trimmer *trimmer);

/*
 * These two may change the event's stacks and how its own ends. The stacks may be pending in the
 * catalog, and are then kept or dropped.
 */

/* For a stack that no thread has yet. Only the event's kind and flags show what it is for. With no
 * occurrences, a new one keeps the least. */
void trim_stack(struct stack_trimmer *trimmer, struct event *event, u64 occurrences);
/*
 * For an event on its way to the results, where each thread and label set pays for a stack again.
 * An object's end gets the stack that its start got, if the results still hold that.
 */
void trim_event(struct stack_trimmer *trimmer, struct event *event);
