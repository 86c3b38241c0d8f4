/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

ABI_INLINE enum stack_end leave_frame(struct unwind_memory *memory, struct unwind_cursor *cursor,
				      __u32 rule)
{
	enum rule_kind kind = rule_kind(rule);
	enum stack_end failure = STACK_UNREADABLE;
	__u64 cfa, return_address, bp_at = 0, bp = cursor->bp;

	switch (__builtin_expect(kind, RULE_SP)) {
	case RULE_SP:
	case RULE_SP_INTERRUPTED:
		cfa = cursor->sp + rule_offset(rule);
		break;
	case RULE_GUESSED_BP:
		failure = STACK_NO_UNWIND_DATA;
		if (bp < cursor->sp || bp % 8)
			return failure;
		__attribute__((fallthrough));
	case RULE_BP:
		cfa = bp + rule_offset(rule);
		break;
	case RULE_SP_INDIRECT:
		if (!unwind_read(memory, cursor->sp + rule_offset(rule), &cfa))
			return failure;
		cfa += 8;
		break;
	case RULE_BP_INDIRECT:
		if (!unwind_read(memory, bp - rule_offset(rule), &cfa))
			return failure;
		bp_at = bp;
		break;
	default:
		return STACK_NO_UNWIND_DATA;
	}

	if (rule_saves(rule))
		bp_at = cfa - rule_saves(rule) * 8;
	if ((bp_at && !unwind_read(memory, bp_at, &bp)) ||
	    !unwind_read(memory, cfa - 8, &return_address))
		return failure;
	/* The call is what the caller is doing, and it may be the last thing in its function. */
	cursor->pc = return_address - (kind != RULE_SP_INTERRUPTED);
	cursor->sp = cfa;
	cursor->bp = bp;
	return STACK_END_UNKNOWN;
}

/* There is no link register. */
#define recover_interrupted(memory, cursor, context) true
#define recover_suspended(memory, cursor, g, curg) true

ABI_INLINE void set_link(struct unwind_cursor *cursor, __u64 link)
{
}
