/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

ABI_INLINE bool recover_link(struct unwind_memory *memory, struct unwind_cursor *cursor,
			     __u64 address)
{
	return unwind_read(memory, address, &cursor->link);
}

ABI_INLINE enum stack_end leave_frame(struct unwind_memory *memory, struct unwind_cursor *cursor,
				      __u32 rule)
{
	enum rule_kind kind = rule_kind(rule);
	enum stack_end failure = STACK_UNREADABLE;
	__u64 base = cursor->sp, saves = rule_saves(rule), bp = cursor->bp, link = cursor->link;

	switch (__builtin_expect(kind, RULE_SP)) {
	case RULE_SP:
	case RULE_SP_INTERRUPTED:
		break;
	case RULE_GUESSED_BP:
		failure = STACK_NO_UNWIND_DATA;
		if (bp < cursor->sp || bp % 8)
			return failure;
		__attribute__((fallthrough));
	case RULE_BP:
		base = bp;
		break;
	case RULE_TASK_CALLS_C:
		if (!find_task_frame(memory, cursor, rule, &base))
			return failure;
		break;
	default:
		return STACK_NO_UNWIND_DATA;
	}

	__u64 cfa = base + rule_offset(rule), distance = (saves & SAVES_SLOT) * 8;
	__u64 link_at = saves & SAVES_FROM_BASE ? base + distance : cfa - distance;

	if (!saves && !link)
		return STACK_NO_UNWIND_DATA;
	if ((saves & SAVES_BP_TOO && !unwind_read(memory, link_at - 8, &bp)) ||
	    (saves && !unwind_read(memory, link_at, &link)))
		return failure;
	cursor->pc = without_signature(link) - (kind != RULE_SP_INTERRUPTED);
	cursor->sp = cfa;
	cursor->bp = bp;
	cursor->link = 0;
	if (kind != RULE_SP_INTERRUPTED)
		return STACK_END_UNKNOWN;
	cursor->sp += INJECTED_CALL_SIZE;
	return recover_link(memory, cursor, cfa) ? STACK_END_UNKNOWN : failure;
}

/* No rule has a register. */
ABI_INLINE enum stack_end leave_aligned_frame(struct unwind_memory *memory,
					      struct unwind_cursor *cursor, __u32 rule, __u64 value)
{
	return STACK_UNSUPPORTED_RULE;
}

#define recover_interrupted(memory, cursor, context) \
	recover_link(memory, cursor, (context) + UCONTEXT_LINK)

ABI_INLINE void set_link(struct unwind_cursor *cursor, __u64 link)
{
	cursor->link = link;
}
