/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A rule's saves say where the return address is: with none, it is still in the link register.
 * Compilers put it at either end of a frame, so its slot, in words, can count from either.
 */
#pragma once

#define SAVES_SLOT 0xff
#define SAVES_FROM_BASE 0x100 /* up from sp or x29, and not down from the CFA */
#define SAVES_BP_TOO 0x200    /* in the word below it */

/* The user task and its depth are at sp. The offset is the frame's. */
#define RULE_TASK_CALLS_C RULE_OWN_1

/* x29 points at the pair. The CFA is right only if that is at the top of the frame. */
#define FRAME_RECORD (SAVES_FROM_BASE | SAVES_BP_TOO | 1)
#define GUESSED_RULE rule_make(RULE_GUESSED_BP, 16, FRAME_RECORD)

ABI_INLINE __u64 rule_register(__u32 rule)
{
	return REGISTER_COUNT;
}
