/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * From Linux 6.13 on, the kernel may keep a program's frames on a private stack, one for each CPU.
 * It does so for uprobes too, whose programs can be preempted or sleep. The next thread on that CPU
 * then overwrites the pointers of the first, and the kernel crashes.
 */
#pragma once

#include "common.h"

/* The verifier knows that it is false, and the compiler does not. */
const volatile bool never = false;

/*
 * A program that contains a tail call gets no private stack. The verifier looks for one before it
 * finds out that this one is dead, and never checks its arguments. So it needs no array of
 * programs, which most kernels deny to a program that sleeps.
 *
 * Call it from the main function: in any other it would limit the callers' frames to 256 bytes.
 * collect/probes/uprobe_support.h checks that it has worked.
 */
static __always_inline void stay_on_thread_stack(void *context)
{
	if (never)
		bpf_tail_call(context, NULL, 0);
}
