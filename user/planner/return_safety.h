/*
 * A return probe is far cheaper than one on a `ret`, but puts the kernel's trampoline in place of
 * the return address. That kills a target which unwinds through the call, or hits another return
 * probe on another stack meanwhile, and a signal handler can do either in any function.
 *
 * So only malloc and its kin get one. They are not async-signal-safe (POSIX.1-2017, section 2.4.3):
 * a handler that has interrupted one may not call another, and a program whose handler jumps or
 * throws out of one may never allocate again.
 */
#pragma once

#include "planner/function_body.h"

/*
 * Whether a signal could take a thread of this program to another stack. Crash handlers and
 * schedulers do break the rule above, so such a program gets no return probes at all.
 */
bool may_switch_stacks(const struct binary *binary);
