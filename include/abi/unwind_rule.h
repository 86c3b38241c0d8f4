/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * How to get from a frame to its caller, in 32 bits.
 *
 * The CFA is the stack pointer before the call. A rule holds a kind (4 bits), its saves, which tell
 * in the machine's own way where the caller's registers are (10 bits), and an offset (18 bits, in
 * words).
 */
#pragma once

#include "abi/machine.h"

enum rule_kind {
	RULE_NONE,	     /* nothing is known about this code */
	RULE_SP,	     /* CFA = sp + offset */
	RULE_BP,	     /* CFA = the frame pointer + offset */
	RULE_ROOT,	     /* a thread's first frame */
	RULE_SIGNAL,	     /* sp points at the kernel's ucontext */
	RULE_SP_INTERRUPTED, /* as RULE_SP, but the caller did not call: it was interrupted */
	RULE_OWN_1,	     /* those named so are for the machine to define */
	RULE_OWN_2,
	RULE_TO_TASK,	 /* from a system stack on to the thread's user task: abi/user_tasks.h */
	RULE_GUESSED_BP, /* as RULE_BP, in code that may not keep a frame pointer */
	RULE_RICH,	 /* only the file's own unwind data can say */
	RULE_OWN_3,
	RULE_OWN_4,
	RULE_OWN_5,
	RULE_OWN_6,
	RULE_OWN_7,
};

#define RULE_MAX_SAVES 0x3ff
#define RULE_MAX_OFFSET (0x3ffff * 8)

/* `offset` is in bytes, a multiple of 8. */
ABI_INLINE __u32 rule_make(enum rule_kind kind, __u32 offset, __u32 saves)
{
	return kind | saves << 4 | offset / 8 << 14;
}

ABI_INLINE enum rule_kind rule_kind(__u32 rule)
{
	return rule & 0xf;
}

ABI_INLINE __u64 rule_saves(__u32 rule)
{
	return rule >> 4 & RULE_MAX_SAVES;
}

ABI_INLINE __u64 rule_offset(__u32 rule)
{
	return (__u64)(rule >> 14) * 8;
}

#ifdef MACHINE_ARM64
#include "abi/arm64/unwind_rule.h"
#else
#include "abi/x86_64/unwind_rule.h"
#endif
