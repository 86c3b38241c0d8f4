/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* See machine.h. */
#pragma once

#define USER32_CODE_SEGMENT 0x23
#define PRIVILEGE_LEVEL_MASK 3
#define RESUME_FLAG (1 << 16)
#define SYSCALL_URETPROBE 335
#define SYSCALL_UPROBE 336
#define PROBED_SLOTS 2048
#define CALL_SIZE 5 /* a linker may put a prefix before it */
#define STEPPING_SLOT_SIZE 128
#define TRAMPOLINE_SIZE STEPPING_SLOT_SIZE /* it is the page's first slot */
#define TRAMPOLINE_PUSHES 24		   /* bytes, before its system call */
#define TRAMPOLINE_LAST_POP 15		   /* its offset */

typedef struct pt_regs saved_registers;

#define SAVED_PC(registers) ((registers)->rip)
#define SAVED_SP(registers) ((registers)->rsp)
#define SAVED_TASK(registers) ((registers)->r14)
#define SAVED_RESULT(registers) ((registers)->rax)
#define SAVED_ARGUMENT(registers, number)   \
	((number) == 1	 ? (registers)->rdi \
	 : (number) == 2 ? (registers)->rsi \
	 : (number) == 3 ? (registers)->rdx \
			 : (registers)->rcx)

static __always_inline __u64 thread_pointer_of(const struct task_struct *task)
{
	return task->thread.fsbase;
}

static __always_inline enum processor_mode mode_of(const saved_registers *registers)
{
	__u64 segment = registers->cs;

	barrier_var(segment); /* the verifier allows only whole registers to be read */
	return !(segment & PRIVILEGE_LEVEL_MASK)       ? MODE_KERNEL
	       : (__u16)segment == USER32_CODE_SEGMENT ? MODE_USER_32
						       : MODE_USER;
}

static __always_inline struct unwind_cursor cursor_of(const saved_registers *registers)
{
	return (struct unwind_cursor){registers->rip, registers->rsp, registers->rbp,
				      registers->r14};
}

static __always_inline bool is_in_system_call(const saved_registers *user)
{
	return (long)user->orig_rax >= 0 && user->rcx == user->rip;
}

/* A fault sets the resume flag, and a trap does not. Newer kernels enter probes by system calls. */
static __always_inline bool may_have_trapped(const saved_registers *user)
{
	return (long)user->orig_rax < 0
		       ? !(user->eflags & RESUME_FLAG)
		       : user->orig_rax == SYSCALL_URETPROBE || user->orig_rax == SYSCALL_UPROBE;
}

static __always_inline bool is_moving_user_registers(const saved_registers *interrupted,
						     struct task_struct *task)
{
	__u64 pointer = bpf_task_pt_regs(task), place = 0;

	/* The verifier limits arithmetic on that pointer, but takes a copy for a number. */
	bpf_probe_read_kernel(&place, sizeof(place), &pointer);
	return is_on_entry_path(interrupted->rsp, place, sizeof(*interrupted));
}

static __always_inline void copy_registers(__u64 *registers, const saved_registers *user)
{
	registers[REGISTER_AX] = user->rax;
	registers[REGISTER_DX] = user->rdx;
	registers[REGISTER_CX] = user->rcx;
	registers[REGISTER_BX] = user->rbx;
	registers[REGISTER_SI] = user->rsi;
	registers[REGISTER_DI] = user->rdi;
	registers[REGISTER_BP] = user->rbp;
	registers[REGISTER_SP] = user->rsp;
	registers[REGISTER_R8] = user->r8;
	registers[REGISTER_R9] = user->r9;
	registers[REGISTER_R10] = user->r10;
	registers[REGISTER_R11] = user->r11;
	registers[REGISTER_R12] = user->r12;
	registers[REGISTER_R13] = user->r13;
	registers[REGISTER_R14] = user->r14;
	registers[REGISTER_R15] = user->r15;
	registers[REGISTER_PC] = user->rip;
}

static __always_inline __u64 offset_of_register(__u64 number)
{
#define AT(name, place) ((__u64)offsetof(struct pt_regs, name) << 8 * ((place) % 8))
	__u64 offsets = number < REGISTER_R8
				? AT(rax, 0) | AT(rdx, 1) | AT(rcx, 2) | AT(rbx, 3) | AT(rsi, 4) |
					  AT(rdi, 5) | AT(rbp, 6)
				: AT(r8, 8) | AT(r9, 9) | AT(r10, 10) | AT(r11, 11) | AT(r12, 12) |
					  AT(r13, 13) | AT(r14, 14) | AT(r15, 15);
#undef AT
	return offsets >> 8 * (number % 8) & 0xff;
}

static __always_inline __u64 read_return_address(const saved_registers *registers, __u64 cfa)
{
	__u64 address = 0;

	bpf_probe_read_user(&address, sizeof(address), (void *)cfa);
	return address;
}

/* A bit for each condition that has its low bit clear. */
static __always_inline __u64 conditions_that_hold(const saved_registers *registers)
{
	__u64 flags = registers->eflags;
	__u64 carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1;
	__u64 sign = flags >> 7 & 1, overflow = flags >> 11 & 1, less = sign ^ overflow;

	return overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 | parity << 5 |
	       less << 6 | (less | zero) << 7;
}

/* It pushes three registers, calls the kernel, pops two and returns by the place of the first. */
static __always_inline void leave_trampoline(struct unwind_cursor *cursor,
					     const struct pending_returns *returns)
{
	__u64 done = cursor->pc - returns->trampoline;
	__u64 slot = returns->list[0].slot, address = returns->list[0].address;

	if (slot + 8 - cursor->sp > TRAMPOLINE_PUSHES) {
		slot = returns->list[MAX_PENDING_RETURNS - 1].slot;
		address = returns->list[MAX_PENDING_RETURNS - 1].address;
	}
	/* Once the kernel is done, the real address is on the stack again. */
	if (done >= TRAMPOLINE_LAST_POP || slot + 8 - cursor->sp > TRAMPOLINE_PUSHES) {
		slot = cursor->sp + (done > TRAMPOLINE_LAST_POP	   ? 0
				     : done == TRAMPOLINE_LAST_POP ? 8
								   : 16);
		bpf_probe_read_user(&address, sizeof(address), (void *)slot);
	}
	cursor->pc = address - 1;
	cursor->sp = slot + 8;
}

/*
 * A thread that has trapped is one byte past the probed instruction, where the rule may be another.
 * So is one whose `push` or `pop` is done, and the alignment of its stack tells which.
 */
__u64 probed_instructions[PROBED_SLOTS] = {};

static __always_inline __u64 trap_signature(__u64 pc, __u64 sp)
{
	return pc << 1 | (sp >> 3 & 1);
}

static __always_inline void note_probed_instruction(__u64 pc, __u64 sp)
{
	__u64 signature = trap_signature(pc, sp);

	if (probed_instructions[signature % PROBED_SLOTS] != signature)
		probed_instructions[signature % PROBED_SLOTS] = signature;
}

static __always_inline bool was_probed(__u64 pc, __u64 sp)
{
	__u64 signature = trap_signature(pc, sp);

	return probed_instructions[signature % PROBED_SLOTS] == signature;
}

/*
 * To emulate a `push` or a `call`, the kernel moves sp first and pc last. In between, pc is still
 * at the `push`, or just past the `call`. Go's stacks have either alignment, but it pushes only bp.
 */
VERIFIED_ONCE int undo_emulated_push(struct unwind_cursor *cursor)
{
	if (!cursor)
		return 0;

	__u64 pc = cursor->pc, sp = cursor->sp, pushed = 0;
	__u64 call = pc - (was_probed(pc - CALL_SIZE, sp + 8) ? CALL_SIZE : CALL_SIZE + 1);
	bool may_be_call = was_probed(call, sp + 8), may_be_push = was_probed(pc, sp + 8);

	if (!may_be_call && !may_be_push)
		return 0;
	bpf_probe_read_user(&pushed, sizeof(pushed), (void *)sp);
	if (may_be_call && pushed == pc) {
		cursor->pc = call;
		cursor->sp += 8;
	} else if (may_be_push && (!was_probed(pc, sp) || pushed == cursor->bp)) {
		cursor->sp += 8;
	}
	return 0;
}

static __always_inline void undo_trap(struct unwind_cursor *cursor,
				      const struct pending_returns *returns)
{
	if (was_probed(cursor->pc - 1, cursor->sp))
		cursor->pc--;
	else
		undo_emulated_push(cursor);
	/* On its way back to the trampoline, the kernel moves sp first. */
	if (cursor->pc == returns->list[MAX_PENDING_RETURNS - 1].address &&
	    cursor->sp + TRAMPOLINE_PUSHES == returns->list[MAX_PENDING_RETURNS - 1].slot + 8)
		cursor->sp += TRAMPOLINE_PUSHES;
}
