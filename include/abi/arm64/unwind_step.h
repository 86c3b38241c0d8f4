/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Go's signal handler fakes a call, and keeps the link register in this much of the stack. */
#define GO_FAKED_CALL_SIZE 16
/* g.sched lost a word in the release in which m.curg moved by one. */
#define GO_G_SCHED_LINK_BEFORE_CURG 96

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
	__u64 g, top;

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
	case RULE_GO_CALLS_C:
		/* Without a goroutine, the second word is the stack pointer itself. */
		if (!unwind_read(memory, cursor->sp, &g) ||
		    !unwind_read(memory, cursor->sp + 8, &base) ||
		    (g && !unwind_read(memory, g + GO_G_STACK_HIGH, &top)))
			return failure;
		base = g ? top - base : base;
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
	cursor->sp += GO_FAKED_CALL_SIZE;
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
#define recover_suspended(memory, cursor, g, curg) \
	recover_link(memory, cursor, (g) + (curg)-GO_G_SCHED_LINK_BEFORE_CURG)

ABI_INLINE void set_link(struct unwind_cursor *cursor, __u64 link)
{
	cursor->link = link;
}
