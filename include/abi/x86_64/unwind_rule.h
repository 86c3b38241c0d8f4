/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The return address lies just below the CFA. A rule's saves are the slot below the CFA where the
 * caller's rbp is, in words, or 0 if rbp is unchanged.
 */
#pragma once

/* CFA = *(rbp - offset), and rbp is saved at *rbp: gcc's realigned stack. */
#define RULE_BP_INDIRECT RULE_OWN_2

/*
 * Hand-written code that aligns its stack keeps the old stack pointer, or the distance to it, in a
 * register or in its frame. These kinds have the register, or words or bytes to add, in the upper
 * half of their saves.
 */
#define RULE_SP_INDIRECT RULE_OWN_1	 /* CFA = *(rsp + offset) + words */
#define RULE_REGISTER RULE_OWN_3	 /* CFA = register + offset */
#define RULE_SP_PLUS_REGISTER RULE_OWN_4 /* CFA = rsp + register + offset */
/* CFA = rsp + *(rsp + offset) + words, and the slot of rbp counts up from rsp + offset. */
#define RULE_SP_PLUS_INDIRECT RULE_OWN_5
#define RULE_SP_UNALIGNED RULE_OWN_6 /* CFA = rsp + offset + bytes */

#define HALF_SAVES_BITS 5
#define HALF_SAVES_MAX 31
#define BP_IS_LOST HALF_SAVES_MAX /* in place of its slot */

/* A user task's depth is at rsp + offset, and the task above that. rbp's slot is as usual. */
#define RULE_TASK_CALLS_C RULE_OWN_7

/* The register, other than rsp and rbp, that a rule needs; or REGISTER_COUNT. */
ABI_INLINE __u64 rule_register(__u32 rule)
{
	return rule_kind(rule) == RULE_REGISTER || rule_kind(rule) == RULE_SP_PLUS_REGISTER
		       ? rule_saves(rule) >> HALF_SAVES_BITS
		       : REGISTER_COUNT;
}

/* The frame that `push %rbp; mov %rsp, %rbp` makes. */
#define FRAME_POINTER_RULE rule_make(RULE_BP, 16, 2)
#define GUESSED_RULE rule_make(RULE_GUESSED_BP, 16, 2)
