/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A user task is a thread of a runtime's own: it has its own stack, which can move, and it runs on
 * one kernel thread after another. A register points to the current one. The scheduler, and calls
 * of C, run on a system stack, from which no unwind rule of the usual kinds leads back.
 *
 * One runtime has such tasks, and this is the one place in the ABI that names it. It defines:
 *   TASK_REGISTER, and UCONTEXT_TASK: where a signal handler's context has that
 *   TASK_IS_THREAD_LOCAL: whether a thread-local variable always holds the task too
 *   TASK_STACK_TOP: the offset, in a task, of the top of its stack
 *   INJECTED_CALL_SIZE: on arm64, the stack that RULE_SP_INTERRUPTED has beyond its frame
 *   find_task_stack()
 * The rest needs a way to read memory, so it is included by the headers that have one.
 */
#pragma once

#include "abi/go/tasks.h"

#define TASK_UNWINDING "abi/go/unwind_step.h" /* for abi/unwind_step.h */
#define TASK_PAGES "abi/go/stack_pages.h"     /* for abi/stack_pages.h */
#define TASK_LABELS "abi/go/labels.h"	      /* for read_labels() */
