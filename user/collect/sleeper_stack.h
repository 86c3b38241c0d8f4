/* Copies the stack of a thread that is asleep, as BPF does for one that runs. */
#pragma once

#include "abi/records.h"
#include "base/buffer.h"

/* Appends a handover, the pages and `stack`, all as of now. */
void append_sleeper_stack(struct sleeper_record *sleeper, struct sample_record *stack,
			  struct buffer *records);
