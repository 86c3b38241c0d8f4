/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The return address lies just below the CFA. A rule's saves are the slot below the CFA where the
 * caller's rbp is, in words, or 0 if rbp is unchanged.
 */
#pragma once

#define RULE_SP_INDIRECT                                                         \
	RULE_OWN_1 /* CFA = *(rsp + offset) + 8, as in hand-written cryptography \
		    */
#define RULE_BP_INDIRECT \
	RULE_OWN_2 /* CFA = *(rbp - offset), rbp saved at *rbp: gcc's realigned stack */

/* The frame that `push %rbp; mov %rsp, %rbp` makes. */
#define FRAME_POINTER_RULE rule_make(RULE_BP, 16, 2)
#define GUESSED_RULE rule_make(RULE_GUESSED_BP, 16, 2)
