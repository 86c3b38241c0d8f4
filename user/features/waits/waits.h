/* Time off the CPU: what the feature's files share. */
#pragma once

#include "analysis/analyzer.h"
#include "features/waits/events.h"

struct blocked_thread {
	/* The part of a block that has been reported while it sleeps on. */
	u64 ns;
	u32 stack;
	u32 first_waker; /* of its first block to end, + 1 */
};

/* By kind, and by who ended it. A zeroed one is empty. */
struct waits {
	struct profile by_kind[WAIT_KIND_LIMIT]; /* a count is of events, not of waits */
	/* The blocks that have ended. An entry's `labels` is the string that names the waker. */
	struct profile woken;
	struct map threads;		 /* by index, to a struct blocked_thread */
	u64 stack_ends[STACK_END_LIMIT]; /* in ns, by how their unwinding ended */
	u64 without_callers;		 /* a count */
	u64 largest_scaled;		 /* 0 if every wait was recorded as it was */
};

enum { WEIGHT_OFF_CPU, WEIGHT_WALL };
extern const struct weight_type waits_weights[];

static inline const struct waits *waits_of(const struct results *results)
{
	return results_state(results, &waits_feature);
}

/* Of all kinds, in ns. */
static inline u64 waits_total(const struct waits *waits)
{
	u64 total = 0;

	for (enum wait_kind kind = 0; kind < WAIT_KIND_LIMIT; kind++)
		add_to(&total, waits->by_kind[kind].total.amount);
	return total;
}

/* A long wait weighs as much as the samples that would have been taken in its time. */
static inline u64 occurrences_of_wait(u64 ns)
{
	return 1 + ns / (2 * NS_PER_MS);
}

/* The system call in which a wait's stack ends, or such as "[page fault]"; or NULL. */
const char *blocking_call(const struct catalog *catalog, u32 stack);
