/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* `value` is that of rule_register(), if there is one. */
ABI_INLINE enum stack_end leave_aligned_frame(struct unwind_memory *memory,
					      struct unwind_cursor *cursor, __u32 rule, __u64 value)
{
	enum rule_kind kind = rule_kind(rule);
	__u64 slot = cursor->sp + rule_offset(rule), added = rule_offset(rule);
	__u64 saves = rule_saves(rule) & HALF_SAVES_MAX, bp = cursor->bp, return_address;

	if (kind == RULE_SP_UNALIGNED) {
		value = cursor->sp + (rule_saves(rule) >> HALF_SAVES_BITS);
	} else if (rule_register(rule) == REGISTER_COUNT) {
		added = (rule_saves(rule) >> HALF_SAVES_BITS) * 8;
		if (!unwind_read(memory, slot, &value))
			return STACK_UNREADABLE;
	}

	bool is_distance = kind == RULE_SP_PLUS_REGISTER || kind == RULE_SP_PLUS_INDIRECT;
	__u64 cfa = value + added + (is_distance ? cursor->sp : 0);
	__u64 bp_at = kind == RULE_SP_PLUS_INDIRECT ? slot + saves * 8 : cfa - saves * 8;

	if (saves == BP_IS_LOST)
		bp = 0;
	else if (saves && !unwind_read(memory, bp_at, &bp))
		return STACK_UNREADABLE;
	if (!unwind_read(memory, cfa - 8, &return_address))
		return STACK_UNREADABLE;
	cursor->pc = return_address - 1;
	cursor->sp = cfa;
	cursor->bp = bp;
	return STACK_END_UNKNOWN;
}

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
	case RULE_SP_PLUS_INDIRECT:
	case RULE_SP_UNALIGNED:
		return leave_aligned_frame(memory, cursor, rule, 0);
	case RULE_TASK_CALLS_C:
		if (!find_task_frame(memory, cursor, rule, &cfa))
			return failure;
		cfa += (rule_saves(rule) ?: 1) * 8;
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

ABI_INLINE void set_link(struct unwind_cursor *cursor, __u64 link)
{
}
