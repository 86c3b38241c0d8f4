/*
 * The chain of a coroutine that the macros mark is its name, and then its own part of the stack at
 * which it pauses. The rest is the scheduler's, which was there already when it began to run.
 */
#pragma once

#include "features/coroutines/hooks.h"

/* After it has begun to run. */
void note_marked_run(struct hooked_process *process, const struct probe_hit *hit, u64 id);
/* Before it pauses. */
u32 marked_chain(struct hooked_process *process, const struct probe_hit *hit, u64 id);
void forget_marked(struct hooked_process *process, u64 id);
/* Where the macro stands. */
u32 frame_of_mark(struct hooked_process *process, const struct probe_hit *hit);
