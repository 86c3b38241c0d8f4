/* Copies the stack and the labels of a thread that is asleep, as BPF does for one that runs. */
#pragma once

#include "abi/thread_sources.h"
#include "base/buffer.h"

/* Appends the labels, a handover, the pages and `stack`, all as of now. `sources` may be NULL. */
void append_sleeper_stack(struct sleeper_record *sleeper, const struct sample_record *stack,
			  const struct thread_sources *sources, struct buffer *records);
