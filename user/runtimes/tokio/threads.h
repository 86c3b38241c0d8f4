/* What the hooks of tasks and of block_on know about a thread. */
#pragma once

#include "features/coroutines/hooks.h"

struct tokio_thread {
	u32 spawned_at;	      /* the location for the next task that it creates */
	bool has_raised;      /* in its current run */
	u64 caught_panic;     /* the payload of the last */
	VEC(u64) blocked_on;  /* the futures in block_on, the innermost last */
	size_t unwound_count; /* of those, how many there were at a panic that is not yet caught */
	bool has_called_block_on;
};

struct tokio_thread *tokio_thread_of(struct hooked_process *process, const struct probe_hit *hit);
