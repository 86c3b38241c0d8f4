/* Time off the CPU, by kind and by who ended it. A zeroed one is empty. */
#pragma once

#include "analysis/profile.h"
#include "model/event.h"

/* The part of a block that has been reported while its thread sleeps on. */
struct open_block {
	u32 thread, stack;
	u64 ns; /* 0 once it has ended */
};

struct waits {
	struct profile by_kind[WAIT_KIND_LIMIT]; /* a count is of events, not of waits */
	/* The blocks that have ended. An entry's `labels` is the string that names the waker. */
	struct profile woken;
	VEC(struct open_block) open;
	struct map open_by_thread; /* to the index + 1 */
	struct map first_wakers;   /* by thread: the waker of its first block to end, + 1 */
};

void waits_take(struct waits *waits, const struct event *wait, u32 thread);
/* Adds the stretch of time that came next. */
void waits_append(struct waits *waits, const struct waits *later);
void waits_deinit(struct waits *waits);

/* Of all kinds, in ns. */
static inline u64 waits_total(const struct waits *waits)
{
	u64 total = 0;

	for (enum wait_kind kind = 0; kind < WAIT_KIND_LIMIT; kind++)
		total = add_saturating(total, waits->by_kind[kind].total.amount);
	return total;
}
