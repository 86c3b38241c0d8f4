/*
 * A program that copies its code takes the probes' breakpoints along. In the copy the kernel does
 * not know them, and the first that is run kills the program. Nothing announces the copy, so these
 * go by the signs of the usual ways to make one.
 */
#pragma once

#include "process/binary.h"

/* It asks the linker where its code ends, and can map other memory there. */
bool may_move_own_text(const struct binary *binary);
/* Node's flag, or the setting of libhugetlbfs or of Intel's preloaded library. */
bool is_told_to_move_text(u32 pid);
