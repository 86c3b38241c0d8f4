/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* One step of unwinding. It is compiled into BPF, the fallback unwinder and the tests. */
#pragma once

#include "abi/records.h"
#include "abi/stack_end.h"
#include "abi/unwind_rule.h"
#include "abi/user_tasks.h"

/* The includer defines these: the target's memory, and a read of one word from it. */
struct unwind_memory;
static bool unwind_read(struct unwind_memory *memory, __u64 address, __u64 *value);

/* For RULE_TASK_CALLS_C: the stack pointer with which a user task left its stack to call C. */
ABI_INLINE bool find_task_frame(struct unwind_memory *memory, const struct unwind_cursor *cursor,
				__u32 rule, __u64 *sp);

#ifdef MACHINE_ARM64
#include "abi/arm64/unwind_step.h"
#else
#include "abi/x86_64/unwind_step.h"
#endif
#include TASK_UNWINDING

ABI_INLINE enum stack_end unwind_through_signal(struct unwind_memory *memory,
						struct unwind_cursor *cursor)
{
	__u64 context = cursor->sp + SIGNAL_CONTEXT;

	if (!unwind_read(memory, context + UCONTEXT_TASK, &cursor->user_task) ||
	    !unwind_read(memory, context + UCONTEXT_BP, &cursor->bp) ||
	    !unwind_read(memory, context + UCONTEXT_SP, &cursor->sp) ||
	    !unwind_read(memory, context + UCONTEXT_PC, &cursor->pc) ||
	    !recover_interrupted(memory, cursor, context))
		return STACK_UNREADABLE;
	return STACK_END_UNKNOWN;
}

/*
 * Before each step: a frame that seems to return to the kernel's trampoline gets its real caller.
 */
ABI_INLINE void unwind_past_trampoline(struct unwind_cursor *cursor,
				       const struct pending_returns *returns)
{
	if (cursor->pc + 1 != returns->trampoline)
		return;
	for (int i = 0; i < MAX_PENDING_RETURNS; i++) {
		if (returns->list[i].slot == cursor->sp - 8) {
			cursor->pc = returns->list[i].address - 1;
			return;
		}
	}
}

/* The address to record for the frame that the cursor is in. */
ABI_INLINE __u64 unwind_frame_address(const struct unwind_cursor *cursor, __u32 rule)
{
	/* A handler returns to the trampoline's first byte; the byte before it has no name. */
	return cursor->pc + (rule_kind(rule) == RULE_SIGNAL);
}

/*
 * Moves the cursor to the caller and returns STACK_END_UNKNOWN, or says why it cannot. A rule that
 * has a rule_register() takes leave_aligned_frame() instead.
 */
ABI_INLINE enum stack_end unwind_step(struct unwind_memory *memory, struct unwind_cursor *cursor,
				      __u32 rule)
{
	switch (__builtin_expect(rule_kind(rule), RULE_SP)) {
	case RULE_ROOT:
		return STACK_COMPLETE;
	case RULE_SIGNAL:
		return unwind_through_signal(memory, cursor);
	case RULE_TO_TASK:
		return unwind_to_task(memory, cursor, rule);
	case RULE_RICH:
		return STACK_UNSUPPORTED_RULE;
	default:
		return leave_frame(memory, cursor, rule);
	}
}
