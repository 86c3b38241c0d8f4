/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Where Go keeps a goroutine's stack and its saved registers. */
#pragma once

#include "abi/machine.h"

/* GO_FIRST_ON_STACK is the place of the first argument, from the caller's stack pointer. */
#ifdef MACHINE_ARM64
#define GO_ARGUMENT_1 ARGUMENT_1
#define GO_ARGUMENT_2 ARGUMENT_2
#define GO_ARGUMENT_3 ARGUMENT_3
#define GO_FIRST_ON_STACK 8
#define TASK_REGISTER REGISTER_X28
#define UCONTEXT_TASK 408
#define TASK_IS_THREAD_LOCAL false /* but with cgo */
#define INJECTED_CALL_SIZE 16	   /* in which the signal handler keeps the link register */
#else
#define GO_ARGUMENT_1 REGISTER_AX
#define GO_ARGUMENT_2 REGISTER_BX
#define GO_ARGUMENT_3 REGISTER_CX
#define GO_FIRST_ON_STACK 0
#define TASK_REGISTER REGISTER_R14
#define UCONTEXT_TASK 88
#define TASK_IS_THREAD_LOCAL true
#endif

/* Offsets in Go's runtime.g, the same from Go 1.18 on. */
#define TASK_STACK_TOP 8
#define GO_G_M 48
#define GO_G_SCHED_SP 56
#define GO_G_SCHED_PC 64

/* m.curg is at one of these two, which is all that BPF can know without the program's tables. */
#define GO_M_CURG_FIRST 184
#define GO_M_CURG_LAST 192

/* As the saves of RULE_TO_TASK, whose offset is of m.curg: it is in systemstack, not morestack. */
#define GO_IN_SYSTEMSTACK 1

/*
 * Returns whether `g` is a goroutine. Go schedules on a stack of its own, and there `*sp` becomes
 * that of the goroutine which the thread runs for. `read` gives 0 for what it cannot read.
 */
ABI_INLINE bool find_task_stack(__u64 (*read)(__u64 address), __u64 g, __u64 *sp)
{
	__u64 thread = read(g + GO_G_M);
	bool is_scheduling = thread && read(thread) == g, is_goroutine = is_scheduling;

	for (__u64 offset = GO_M_CURG_FIRST; thread && offset <= GO_M_CURG_LAST; offset += 8) {
		__u64 current = read(thread + offset);

		is_goroutine |= current == g;
		if (is_scheduling && current != g && read(current + GO_G_M) == thread) {
			*sp = read(current + GO_G_SCHED_SP);
			break;
		}
	}
	return is_goroutine;
}
