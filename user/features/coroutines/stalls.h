/*
 * The runs that held a thread for long, summed by the stack that took most of each. A run counts
 * with no stack until its EVENT_STALL, which comes straight after it if the recording has one.
 */
#pragma once

#include "features/coroutines/events.h"
#include "model/catalog.h"

/* A run this long is a stall, unless --slower-than says otherwise. */
#define USUAL_STALL_NS NS_PER_MS
/* The whole stack of one that would have been shorter, had its thread had a CPU all along. */
#define STALL_FOR_CPU "[waiting for a CPU]"

struct stall_sum {
	u32 location; /* the coroutine's frame */
	u32 stack;    /* 0 if it is not known */
	u64 count, total_ns, max_ns;
};

/* A zeroed one is empty. */
struct stalls {
	VEC(struct stall_sum) sums;
	struct map by_stack; /* by (location, stack), to the index + 1 */
	struct event last_run;
	struct stall_sum without_last_run;
};

static inline u64 stall_threshold(u64 slower_than_ns)
{
	return slower_than_ns ?: USUAL_STALL_NS;
}

/* A run or a stall. One whose own time is less than `least_ns` is left out. */
void stalls_take(struct stalls *stalls, const struct catalog *catalog, const struct event *event,
		 u64 least_ns);
void stalls_append(struct stalls *stalls, const struct stalls *more);
void stalls_deinit(struct stalls *stalls);
