/* What a dump holds. */
#pragma once

#include "analysis/results.h"
#include "features/dump/events.h"

struct dumped {
	u32 thread; /* an index in struct tasks */
	u32 stack, labels;
	u32 state;   /* string: a thread's, or a task's reason */
	u32 runtime; /* string */
	u32 origin;  /* as the event's `peer_stack` */
	u64 count;
};

/* A zeroed one is empty. */
struct dump {
	VEC(struct dumped) threads, tasks;
	struct profile stacks; /* of both */
};

static inline const struct dump *dump_of(const struct results *results)
{
	return results_state(results, &dump_feature);
}
