/* The labels of a goroutine that is read from memory. */
#pragma once

#include "features/awaits/hooks.h"

#define FIRST_WITH_LABEL_LIST 24

/* `set` is what its runtime.g points to, or 0. Returns a label set. */
u32 read_goroutine_labels(struct task_reading *reading, u64 set, u32 release);
