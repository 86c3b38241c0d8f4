/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Sends the registers and a copy of the stack, for user space to finish what BPF could not. */
#pragma once

#include "abi/stack_end.h"
#include "capture/ring.h"

/* Returns 0 if the ring is full. A page that is not in memory was never written, and is skipped. */
VERIFIED_ONCE int send_page(const struct record_header *sample, __u64 address)
{
	__u8 probe;

	if (!sample || bpf_probe_read_user(&probe, 1, (void *)address))
		return 1;
	/* What room is left is for samples, whose loss would make the times wrong. */
	if (ring_used() > ring_size() / 4 * 3)
		return 0;

	struct stack_page_record *page = bpf_ringbuf_reserve(own_ring(), sizeof(*page), 0);

	if (!page)
		return 0;
	page->header = *sample;
	page->header.kind = RECORD_STACK_PAGE;
	page->header.size = sizeof(*page);
	page->address = address;
	if (bpf_probe_read_user(page->data, sizeof(page->data), (void *)address))
		bpf_ringbuf_discard(page, BPF_RB_NO_WAKEUP);
	else
		bpf_ringbuf_submit(page, BPF_RB_NO_WAKEUP);
	return 1;
}

static __always_inline __u64 read_word(const struct record_header *sample, __u64 address)
{
	__u64 word = 0;

	/*
	 * Were it unused, clang would not pass it to a global function, and the verifier objects.
	 */
	if (sample)
		bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

#define STACK_PAGES_FUNCTION VERIFIED_ONCE
#include "abi/stack_pages.h"

static __always_inline struct stack_bounds stack_bounds_of(struct task_struct *task)
{
	return (struct stack_bounds){thread_pointer_of(task), task->mm->start_stack,
				     task->sas_ss_sp, task->sas_ss_size};
}

static __always_inline void fill_handover(struct handover_record *record,
					  const saved_registers *user,
					  const struct unwind_cursor *cursor,
					  const struct pending_returns *returns)
{
	record->cursor = *cursor;
	copy_registers(record->registers, user);
	record->returns = *returns;
}

static __always_inline bool send_registers(const struct record_header *sample,
					   const saved_registers *user,
					   const struct unwind_cursor *cursor,
					   const struct pending_returns *returns)
{
	struct handover_record *record = bpf_ringbuf_reserve(own_ring(), sizeof(*record), 0);

	if (!record)
		return false;
	record->header = *sample;
	record->header.kind = RECORD_HANDOVER;
	record->header.size = sizeof(*record);
	fill_handover(record, user, cursor, returns);
	bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	return true;
}

/* Leaves the sample's `end` at STACK_RING_FULL if some of what user space needs did not fit. */
static __always_inline void hand_over(struct sample_record *sample, struct task_struct *task,
				      const saved_registers *user,
				      const struct unwind_cursor *cursor,
				      const struct pending_returns *returns)
{
	const struct stack_bounds bounds = stack_bounds_of(task);

	sample->end = STACK_RING_FULL;
	if (!send_registers(&sample->header, user, cursor, returns))
		return;
	sample->state |= SAMPLE_HANDED_OVER;
	if (send_stacks(&sample->header, &bounds, cursor))
		sample->end = STACK_END_UNKNOWN;
}
