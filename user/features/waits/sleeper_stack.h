/* Copies the stack of a thread that is asleep, as BPF does for one that runs. */
#pragma once

#include "abi/thread_sources.h"
#include "abi/waits.h"
#include "base/buffer.h"

/* Appends the thread readers' records, a handover, the pages and `stack`. `sources` may be NULL. */
void append_sleeper_stack(struct sleeper_record *sleeper, const struct sample_record *stack,
			  struct thread_sources *sources, struct buffer *records);
