/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Uprobes, ours or anyone's, leave traces that would end a stack: the kernel steps a probed
 * instruction in a page of its own, and a return probe puts a trampoline in the return address.
 */
#pragma once

#include "machine.h"

#define LATEST_RETURN_SLOTS 256

/*
 * The kernel replaces a return address before it lists it, and unlists it before it puts it back.
 * For those moments our own probes leave it here, by CPU.
 */
static struct latest_return {
	__u64 task, slot, address;
	__u64 rest_of_cache_line[5];
} latest_returns[LATEST_RETURN_SLOTS];

static __always_inline volatile struct latest_return *latest_return(void)
{
	return &latest_returns[bpf_get_smp_processor_id() % LATEST_RETURN_SLOTS];
}

static __always_inline void note_return(__u64 slot, __u64 address)
{
	volatile struct latest_return *latest = latest_return();

	latest->task = 0;
	latest->slot = slot;
	latest->address = address;
	latest->task = (__u64)bpf_get_current_task_btf();
}

static __always_inline void add_latest_return(struct pending_returns *returns)
{
	volatile struct latest_return *latest = latest_return();

	if (returns->list[MAX_PENDING_RETURNS - 1].slot ||
	    latest->task != (__u64)bpf_get_current_task_btf())
		return;
	returns->list[MAX_PENDING_RETURNS - 1].slot = latest->slot;
	returns->list[MAX_PENDING_RETURNS - 1].address = latest->address;
}

/* The verifier takes only a number for `instance`, and no pointer. */
VERIFIED_ONCE int list_pending_returns(struct pending_returns *returns, __u64 instance)
{
	struct return_instance *next = (struct return_instance *)instance;

	if (!returns)
		return 0;
	for (int i = 0; i < MAX_PENDING_RETURNS; i++) {
		returns->list[i].slot = next ? BPF_CORE_READ(next, stack) + PROBE_CFA_FROM_SP : 0;
		returns->list[i].address = next ? BPF_CORE_READ(next, orig_ret_vaddr) : 0;
		next = next ? BPF_CORE_READ(next, next) : NULL;
	}
	return 0;
}

/* Older kernels still count a return probe that is firing. Its place is below `sp` by then. */
static __always_inline bool has_pending_returns(struct task_struct *task, __u64 sp)
{
	__u32 count = bpf_core_field_exists(task->utask) && task->utask ? task->utask->depth : 0;

	return count > 1 || (count && BPF_CORE_READ(task, utask, return_instances, stack) >= sp);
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
	__u64 stepped = cursor->pc - BPF_CORE_READ(state, xol_vaddr);

	returns->trampoline = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
	list_pending_returns(returns, (__u64)BPF_CORE_READ(state, return_instances));
	add_latest_return(returns);
	if (stepped < STEPPING_SLOT_SIZE)
		cursor->pc = BPF_CORE_READ(state, vaddr) + stepped;
	else if (cursor->pc - returns->trampoline < TRAMPOLINE_SIZE)
		leave_trampoline(cursor, returns);
	else if (is_in_kernel)
		undo_trap(cursor, returns);
}
