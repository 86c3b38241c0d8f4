/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Uprobes, ours or anyone's, leave traces that would end a stack: the kernel steps a probed
 * instruction in a page of its own, and a return probe puts a trampoline in the return address.
 */
#pragma once

#include "common.h"

#define PROBED_PUSH_SLOTS 1024
#define STEPPING_SLOT_SIZE 128 /* the page's first slot is the trampoline */
#define TRAMPOLINE_PUSHES 24   /* bytes, before its system call */

/*
 * A thread is one byte past a probed `push` both when it has trapped and when the kernel has pushed
 * for it. The alignment of its stack tells which.
 */
__u64 probed_pushes[PROBED_PUSH_SLOTS] = {};

static __always_inline __u64 push_signature(__u64 pc, __u64 sp)
{
	return pc << 1 | (sp >> 3 & 1);
}

static __always_inline void note_probed_instruction(__u64 pc, __u64 sp)
{
	__u64 *slot = &probed_pushes[pc % PROBED_PUSH_SLOTS];

	if (*slot != push_signature(pc, sp))
		*slot = push_signature(pc, sp);
}

/* The verifier takes only a number for `instance`, and no pointer. */
VERIFIED_ONCE int list_pending_returns(struct pending_returns *returns, __u64 instance)
{
	struct return_instance *next = (struct return_instance *)instance;

	if (!returns)
		return 0;
	for (int i = 0; i < MAX_PENDING_RETURNS; i++) {
		returns->list[i].slot = next ? BPF_CORE_READ(next, stack) : 0;
		returns->list[i].address = next ? BPF_CORE_READ(next, orig_ret_vaddr) : 0;
		next = next ? BPF_CORE_READ(next, next) : NULL;
	}
	return 0;
}

static __always_inline void leave_trampoline(struct unwind_cursor *cursor,
					     const struct pending_returns *returns)
{
	__u64 slot = returns->list[0].slot, address = returns->list[0].address;

	/* Once the kernel is done, the real address is on the stack again. */
	if (slot + 8 - cursor->sp > TRAMPOLINE_PUSHES) {
		slot = cursor->sp + TRAMPOLINE_PUSHES - 8;
		bpf_probe_read_user(&address, sizeof(address), (void *)slot);
	}
	cursor->pc = address - 1;
	cursor->sp = slot + 8;
}

static __always_inline __u32 count_pending_returns(struct task_struct *task)
{
	return bpf_core_field_exists(task->utask) && task->utask ? task->utask->depth : 0;
}

/* Moves the innermost frame back into the program, and lists the return addresses that are away. */
static __always_inline void see_through_probes(struct unwind_cursor *cursor,
					       struct pending_returns *returns,
					       struct task_struct *task, bool is_in_kernel)
{
	returns->trampoline = 0;
	if (!bpf_core_field_exists(task->utask) || !task->utask)
		return;

	struct uprobe_task *state = BPF_CORE_READ(task, utask);
	__u64 stepped = cursor->pc - BPF_CORE_READ(state, xol_vaddr), before = cursor->pc - 1;

	returns->trampoline = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
	list_pending_returns(returns, (__u64)BPF_CORE_READ(state, return_instances));
	if (stepped < STEPPING_SLOT_SIZE)
		cursor->pc = BPF_CORE_READ(state, vaddr) + stepped;
	else if (cursor->pc - returns->trampoline < STEPPING_SLOT_SIZE)
		leave_trampoline(cursor, returns);
	else if (is_in_kernel &&
		 probed_pushes[before % PROBED_PUSH_SLOTS] == push_signature(before, cursor->sp))
		cursor->pc = before;
}
