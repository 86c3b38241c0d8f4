/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * How to get from a frame to its caller on x86-64, in 32 bits.
 *
 * The CFA is the stack pointer before the call, so the return address lies just below it. A rule
 * holds a kind (4 bits), the slot below the CFA where the caller's rbp is saved (10 bits, in
 * words; 0 if rbp is unchanged) and an offset (18 bits, in words).
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#define ABI_INLINE static inline __attribute__((always_inline))

enum rule_kind {
	RULE_NONE,	     /* nothing is known about this code */
	RULE_SP,	     /* CFA = rsp + offset */
	RULE_BP,	     /* CFA = rbp + offset */
	RULE_ROOT,	     /* a thread's first frame */
	RULE_SIGNAL,	     /* rsp points at the kernel's ucontext */
	RULE_SP_INTERRUPTED, /* as RULE_SP, but the caller did not call: it was interrupted */
	RULE_SP_INDIRECT,    /* CFA = *(rsp + offset) + 8, as in hand-written cryptography */
	RULE_BP_INDIRECT,    /* CFA = *(rbp - offset), rbp saved at *rbp: gcc's realigned stack */
	RULE_GO_MORESTACK,   /* on to the goroutine whose stack is growing; offset is of m.curg */
	RULE_GUESSED_BP,     /* as RULE_BP, in code that may not keep a frame pointer */
	RULE_RICH,	     /* only the file's own unwind data can say */
};

#define RULE_MAX_BP_SLOT 0x3ff
#define RULE_MAX_OFFSET (0x3ffff * 8)

/* `offset` is in bytes, a multiple of 8. */
ABI_INLINE __u32 rule_make(enum rule_kind kind, __u32 offset, __u32 bp_slot)
{
	return kind | bp_slot << 4 | offset / 8 << 14;
}

ABI_INLINE enum rule_kind rule_kind(__u32 rule)
{
	return rule & 0xf;
}

ABI_INLINE __u64 rule_bp_slot(__u32 rule)
{
	return rule >> 4 & RULE_MAX_BP_SLOT;
}

ABI_INLINE __u64 rule_offset(__u32 rule)
{
	return (__u64)(rule >> 14) * 8;
}

/* The frame that `push %rbp; mov %rsp, %rbp` makes. */
#define FRAME_POINTER_RULE rule_make(RULE_BP, 16, 2)
#define GUESSED_RULE rule_make(RULE_GUESSED_BP, 16, 2)
