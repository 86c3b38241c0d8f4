/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* See x86_64/machine.h for what the names mean. */
#pragma once

#define MACHINE_NAME "arm64"

/* By their DWARF numbers. */
enum machine_register {
	REGISTER_X0,
	REGISTER_X19 = 19,
	REGISTER_X28 = 28,
	REGISTER_BP,
	REGISTER_LINK,
	REGISTER_SP,
	REGISTER_PC,
	REGISTER_COUNT,
};

#define RETURN_COLUMN REGISTER_LINK
#define CALLEE_SAVED (0x7ffU << REGISTER_X19)

#define ARGUMENT_1 REGISTER_X0
#define ARGUMENT_2 (REGISTER_X0 + 1)
#define ARGUMENT_3 (REGISTER_X0 + 2)
#define ARGUMENT_4 (REGISTER_X0 + 3)
#define RESULT_REGISTER REGISTER_X0

#define PROBE_CFA_FROM_SP (-8)
#define KEEPS_RETURN_ADDRESS (1U << REGISTER_LINK)

#define EMULATED_CODE "adr x9, ."
#define STEPPED_CODE "mov x9, sp"

#define UCONTEXT_ALT_STACK 16
#define UCONTEXT_BP 416
#define UCONTEXT_LINK 424
#define UCONTEXT_SP 432
#define UCONTEXT_PC 440
#define SIGNAL_CONTEXT 128
#define SIGNAL_FRAME_ALIGNMENT 16

struct unwind_cursor {
	__u64 pc;
	__u64 sp;
	__u64 bp;
	__u64 user_task;
	__u64 link; /* 0 unless the frame was interrupted, as a call overwrites it */
};

/* A return address may carry a signature above its 48 bits. */
ABI_INLINE __u64 without_signature(__u64 address)
{
	return address << 16 >> 16;
}

/* A thread's own variables lie above the thread pointer, and no program is loaded this low. */
ABI_INLINE bool is_thread_offset(__u64 value)
{
	return value && value < 0x400000;
}

#define THREAD_HEAD_START (-8)

struct thread_head {
	__u64 of_musl, of_glibc;
};

ABI_INLINE __u64 blocks_of_glibc(const struct thread_head *head)
{
	return head->of_glibc;
}

ABI_INLINE __u64 blocks_of_musl(const struct thread_head *head)
{
	return head->of_musl;
}
