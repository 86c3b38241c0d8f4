/* The signs by which we know a program that probes would harm. */
#pragma once

#include "process/binary.h"

/*
 * A return probe is far cheaper than one on a `ret`, but puts the kernel's trampoline in place of
 * the return address. That kills a target which unwinds through the call, or hits another return
 * probe on another stack meanwhile, and a signal handler can do either in any function.
 *
 * So only malloc and its kin get one. They are not async-signal-safe (POSIX.1-2017, section 2.4.3):
 * a handler that has interrupted one may not call another, and a program whose handler jumps or
 * throws out of one may never allocate again. Crash handlers and schedulers do break that rule, so
 * a program in which a signal could take a thread to another stack gets no return probes at all.
 */
bool may_switch_stacks(const struct binary *binary);

/*
 * A program that copies its code takes the probes' breakpoints along. In the copy the kernel does
 * not know them, and the first that is run kills the program. Nothing announces the copy. The first
 * sign is that it asks the linker where its code ends, and can map other memory there. The second
 * is Node's flag, or the setting of libhugetlbfs or of Intel's preloaded library.
 */
bool may_move_own_text(const struct binary *binary);
bool is_configured_to_move_text(u32 pid);
