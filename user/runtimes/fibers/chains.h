/* A fiber waits on its own stack, so that is its chain. */
#pragma once

#include "features/coroutines/hooks.h"

/* A stack without the frames that start a fiber, and those that switch to one or make one. */
u32 fiber_frames(struct hooked_process *process, u32 stack);
/* At a switch away from that fiber. */
u32 fiber_chain(struct hooked_process *process, const struct probe_hit *hit, u64 id);
