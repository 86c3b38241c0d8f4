/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#define MACHINE_NAME "x86-64"

/* By their DWARF numbers. */
enum machine_register {
	REGISTER_AX,
	REGISTER_DX,
	REGISTER_CX,
	REGISTER_BX,
	REGISTER_SI,
	REGISTER_DI,
	REGISTER_BP,
	REGISTER_SP,
	REGISTER_R8,
	REGISTER_R9,
	REGISTER_R10,
	REGISTER_R11,
	REGISTER_R12,
	REGISTER_R13,
	REGISTER_R14,
	REGISTER_R15,
	REGISTER_PC,
	REGISTER_COUNT,
};

#define RETURN_COLUMN REGISTER_PC /* under which unwind data tells of the return address */
#define CALLEE_SAVED (1U << REGISTER_BX | 1U << REGISTER_BP | 0xfU << REGISTER_R12)

#define ARGUMENT_1 REGISTER_DI
#define ARGUMENT_2 REGISTER_SI
#define ARGUMENT_3 REGISTER_DX
#define ARGUMENT_4 REGISTER_CX
#define RESULT_REGISTER REGISTER_AX

/* From sp, at a function's entry and return, to probe_site's `cfa`: the return address's slot. */
#define PROBE_CFA_FROM_SP 0
#define KEEPS_RETURN_ADDRESS 0 /* the registers that must last until a probe has read it */

/* What begins with an instruction that a probe emulates, and with one that it steps. */
#define EMULATED_CODE "push %rax\npop %rax"
#define STEPPED_CODE "mov %rsp, %rax"

/* A ucontext; where a signal handler's is, from the sp at its return; and what that is aligned to.
 */
#define UCONTEXT_ALT_STACK 16
#define UCONTEXT_BP 120
#define UCONTEXT_SP 160
#define UCONTEXT_PC 168
#define SIGNAL_CONTEXT 0
#define SIGNAL_FRAME_ALIGNMENT 64

struct unwind_cursor {
	__u64 pc; /* within the instruction that the frame is executing */
	__u64 sp;
	__u64 bp;
	__u64 user_task; /* TASK_REGISTER of the innermost frame: see abi/user_tasks.h */
};

ABI_INLINE __u64 without_signature(__u64 return_address)
{
	return return_address;
}

/* A thread's own variables lie below the thread pointer, and its control block at it. */
ABI_INLINE bool is_thread_offset(__u64 value)
{
	return (__s64)value < 0;
}

#define THREAD_HEAD_START 0

/* In musl the last two are links between threads, which are 0 while a thread is being made. */
struct thread_head {
	__u64 self, blocks, self_again;
	__u32 flags[2]; /* small in glibc */
};

ABI_INLINE __u64 blocks_of_glibc(const struct thread_head *head)
{
	return head->self_again == head->self && (head->flags[0] | head->flags[1]) <= 3
		       ? head->blocks
		       : 0;
}

ABI_INLINE __u64 blocks_of_musl(const struct thread_head *head)
{
	return head->blocks;
}

#define ENTRY_AREA 0xfffffe0000000000ULL /* the kernel's small stacks for entering and leaving */
#define ENTRY_AREA_SIZE (1ULL << 39)

/*
 * Whether kernel code with this stack pointer is just being entered or left, which only an NMI can
 * see. The user's registers, which are saved at `place`, may then be those of an earlier entry.
 */
ABI_INLINE bool is_on_entry_path(__u64 sp, __u64 place, __u64 size)
{
	bool has_no_kernel_stack = (__s64)sp >= 0;

	return has_no_kernel_stack || sp - ENTRY_AREA < ENTRY_AREA_SIZE || sp - place - 1 < size;
}
