/*
 * Which C++20 coroutine awaits which. The language does not say, but every library has the awaiter
 * write a reference to itself into the promise of the other, which is suspended then. A reference
 * that is merely there proves nothing, as frames are not cleared and their memory is used again.
 */
#pragma once

#include "features/coroutines/hooks.h"

/* `promise` is the start of that one's promise, as it is at the hit. Call it before the run. */
void continuations_at_resume(struct hooked_process *process, const struct probe_hit *hit, u64 id,
			     struct bytes promise);

struct suspension {
	u64 id;
	struct bytes promise;
	struct bytes references; /* the addresses of words that refer to it */
	bool hands_over;	 /* it ends in a jump, as of a symmetric transfer */
};

/* Call it before the pause. */
void continuations_at_suspension(struct hooked_process *process, const struct probe_hit *hit,
				 const struct suspension *suspension);
void continuations_forget(struct hooked_process *process, u64 id);
