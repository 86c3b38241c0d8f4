/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* From the stack on which Go runs C and its own runtime, back to the goroutine's. */
#pragma once

#ifdef MACHINE_ARM64

#define GO_SYSTEMSTACK_RULE rule_make(RULE_SP, 16, SAVES_FROM_BASE | SAVES_BP_TOO)
/* g.sched lost a word in the release in which m.curg moved by one. */
#define GO_G_SCHED_LINK_BEFORE_CURG 96

#define recover_suspended(memory, cursor, g, curg) \
	recover_link(memory, cursor, (g) + (curg)-GO_G_SCHED_LINK_BEFORE_CURG)

ABI_INLINE bool find_task_frame(struct unwind_memory *memory, const struct unwind_cursor *cursor,
				__u32 rule, __u64 *sp)
{
	__u64 g, top;

	/* Without a goroutine, the second word is the stack pointer itself. */
	if (!unwind_read(memory, cursor->sp, &g) || !unwind_read(memory, cursor->sp + 8, sp) ||
	    (g && !unwind_read(memory, g + TASK_STACK_TOP, &top)))
		return false;
	*sp = g ? top - *sp : *sp;
	return true;
}

#else

/* Of systemstack before Go 1.21, on the goroutine's stack. */
#define GO_SYSTEMSTACK_RULE rule_make(RULE_SP, 8, 0)
#define GO_LEAST_STACK_SIZE 2048 /* so every stack's top is a multiple of this */

#define recover_suspended(memory, cursor, g, curg) true

/* It is kept as a depth, since a callback may move the stack. */
ABI_INLINE bool find_task_frame(struct unwind_memory *memory, const struct unwind_cursor *cursor,
				__u32 rule, __u64 *sp)
{
	__u64 slot = cursor->sp + rule_offset(rule), bp = cursor->bp, g, top;

	/* Without a goroutine, the depth is the stack pointer itself. */
	if (!unwind_read(memory, slot, sp) || !unwind_read(memory, slot + 8, &g))
		return false;
	/* A copy for user space may lack the goroutine, but then rbp is just above the place. */
	if (g)
		*sp = unwind_read(memory, g + TASK_STACK_TOP, &top)
			      ? top - *sp
			      : bp - (bp + *sp) % GO_LEAST_STACK_SIZE;
	return true;
}

#endif

/* For RULE_TO_TASK. */
ABI_INLINE enum stack_end unwind_to_task(struct unwind_memory *memory, struct unwind_cursor *cursor,
					 __u32 rule)
{
	__u64 thread, goroutine, return_address, curg_offset = rule_offset(rule);

	if (!unwind_read(memory, cursor->user_task + GO_G_M, &thread) ||
	    !unwind_read(memory, thread + curg_offset, &goroutine))
		return STACK_UNREADABLE;
	if (rule_saves(rule) == GO_IN_SYSTEMSTACK)
		return unwind_read(memory, goroutine + GO_G_SCHED_SP, &cursor->sp)
			       ? leave_frame(memory, cursor, GO_SYSTEMSTACK_RULE)
			       : STACK_UNREADABLE;
	/* The goroutine was preempted, and this stack is now the scheduler's own. */
	if (!goroutine)
		return STACK_COMPLETE;
	if (!unwind_read(memory, goroutine + GO_G_SCHED_SP, &cursor->sp) ||
	    !unwind_read(memory, goroutine + GO_G_SCHED_PC, &return_address) ||
	    !recover_suspended(memory, cursor, goroutine, curg_offset))
		return STACK_UNREADABLE;
	cursor->pc = return_address - 1;
	return STACK_END_UNKNOWN;
}
