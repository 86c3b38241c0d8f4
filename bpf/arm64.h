/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* See machine.h. */
#pragma once

#define STEPPING_SLOT_SIZE 8 /* an instruction, and the moment after it */
#define TRAMPOLINE_SIZE 4

/* The start of the kernel's struct pt_regs. */
typedef struct {
	__u64 regs[31], sp, pc, pstate;
	__u64 orig_x0;
	__s32 syscallno;
} saved_registers;

#define SAVED_PC(registers) ((registers)->pc)
#define SAVED_SP(registers) ((registers)->sp)
#define SAVED_TASK(registers) ((registers)->regs[TASK_REGISTER])
#define SAVED_RESULT(registers) ((registers)->regs[RESULT_REGISTER])
#define SAVED_ARGUMENT(registers, number) ((registers)->regs[(number)-1])

/* The kernel notes it only as the thread starts, and as it leaves a CPU. */
static __always_inline __u64 thread_pointer_of(const struct task_struct *task)
{
	return task->thread.uw.tp_value;
}

static __always_inline enum processor_mode mode_of(const saved_registers *registers)
{
	__u64 state = registers->pstate;

	barrier_var(state); /* the verifier allows only whole registers to be read */
	return state & PSR_MODE32_BIT  ? MODE_USER_32
	       : state & PSR_MODE_MASK ? MODE_KERNEL
				       : MODE_USER;
}

static __always_inline struct unwind_cursor cursor_of(const saved_registers *registers)
{
	return (struct unwind_cursor){registers->pc, registers->sp, registers->regs[REGISTER_BP],
				      SAVED_TASK(registers), registers->regs[REGISTER_LINK]};
}

/* An exec clears the link register, and leaves the new program at its entry, not past a call. */
static __always_inline bool is_in_system_call(const saved_registers *user)
{
	return user->syscallno >= 0 && user->regs[30];
}

static __always_inline bool may_have_trapped(const saved_registers *user)
{
	return user->syscallno < 0;
}

/* The kernel masks even a PMU's interrupts meanwhile. */
static __always_inline bool is_moving_user_registers(const saved_registers *interrupted,
						     struct task_struct *task)
{
	return false;
}

static __always_inline void copy_registers(__u64 *numbered, const saved_registers *registers)
{
	bpf_probe_read_kernel(numbered, REGISTER_COUNT * sizeof(__u64), registers);
}

static __always_inline __u64 offset_of_register(__u64 number)
{
	return number % REGISTER_PC * sizeof(__u64);
}

static __always_inline __u64 read_return_address(const saved_registers *registers, __u64 cfa)
{
	return without_signature(registers->regs[REGISTER_LINK]);
}

/* A bit for each condition that has its low bit clear. */
static __always_inline __u64 conditions_that_hold(const saved_registers *registers)
{
	__u64 flags = registers->pstate;

	barrier_var(flags);

	__u64 overflow = flags >> 28 & 1, carry = flags >> 29 & 1, zero = flags >> 30 & 1;
	__u64 sign = flags >> 31 & 1, not_less = sign ^ overflow ^ 1;

	return zero | carry << 1 | sign << 2 | overflow << 3 | (carry & ~zero) << 4 |
	       not_less << 5 | (not_less & ~zero) << 6 | 1 << 7;
}

static __always_inline void leave_trampoline(struct unwind_cursor *cursor,
					     const struct pending_returns *returns)
{
	cursor->pc = returns->list[0].address - 1;
	cursor->link = 0;
}

/* A breakpoint leaves pc where it is. */
static __always_inline void note_probed_instruction(__u64 pc, __u64 sp)
{
}

static __always_inline void undo_trap(struct unwind_cursor *cursor,
				      const struct pending_returns *returns)
{
}
