/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * malloc and its kin. A call's arguments wait here for its result, so an allocation is one record,
 * and one function that calls another counts once.
 *
 * A block is told of after it is allocated, and before it is freed or may be moved. So the records
 * of an address that is used again are in order, whichever threads make them.
 */
#pragma once

#include "abi/probes.h"
#include "capture/ring.h"
#include "sources/probes/threads.h"

static __always_inline __u64 argument_at(const saved_registers *registers, __u8 place)
{
	__u64 first = SAVED_ARGUMENT(registers, 1), second = SAVED_ARGUMENT(registers, 2);
	__u64 third = SAVED_ARGUMENT(registers, 3), fourth = SAVED_ARGUMENT(registers, 4);

	/* The verifier allows no offset into the registers that is not constant. */
	barrier_var(first);
	barrier_var(second);
	barrier_var(third);
	barrier_var(fourth);
	return place == 1 ? first : place == 2 ? second : place == 3 ? third : place ? fourth : 0;
}

static __always_inline __u64 result_in(const saved_registers *registers,
				       const struct probe_site *site)
{
	__u64 returned = SAVED_RESULT(registers);

	barrier_var(returned);
	return site->arguments.block ? argument_at(registers, 1) : returned;
}

/* At the same level it is a tail call, unless the end of the last one went unseen. */
static __always_inline bool is_within(const struct allocator_call *call,
				      const struct probe_record *record)
{
	return call->window == probe_control.window &&
	       (record->level < call->level ||
		(record->level == call->level && record->site != call->site));
}

static __always_inline bool begin_allocating(struct allocator_call *call,
					     const saved_registers *registers,
					     const struct probe_site *site,
					     struct probe_record *record)
{
	__u64 size = argument_at(registers, site->arguments.size);

	if (is_within(call, record))
		return false;
	if (site->arguments.count) {
		__u64 count = argument_at(registers, site->arguments.count);
		__u64 most = count ? ~0ULL / count : ~0ULL;

		barrier_var(most); /* or clang makes it a product of 128 bits, which BPF has not */
		size = size > most ? ~0ULL : size * count;
	}
	record->block = argument_at(registers, site->arguments.block);
	*call = (struct allocator_call){
		record->level,	      size,	    argument_at(registers, site->arguments.result),
		probe_control.window, record->site, !!record->block};
	return record->block;
}

static __always_inline bool end_allocating(struct allocator_call *call,
					   const saved_registers *registers,
					   const struct probe_site *site,
					   struct probe_record *record)
{
	if (record->level != call->level || call->window != probe_control.window)
		return false;
	call->level = 0;
	record->size = call->size;
	if (!call->result)
		record->block = result_in(registers, site);
	else if (!(__u32)SAVED_RESULT(registers))
		bpf_probe_read_user(&record->block, sizeof(record->block), (void *)call->result);
	return record->block || call->moves_block;
}

/* For any SITE_IS_OF_HEAP. Returns whether the hit is worth a record. */
static __always_inline bool follow_allocator(const saved_registers *registers,
					     struct task_struct *task,
					     const struct probe_site *site,
					     struct probe_record *record)
{
	if (site->role == PROBE_FREE) {
		record->block = SAVED_ARGUMENT(registers, 1);
		return record->block;
	}
	if (!role_is_of_allocator(site->role) && !(site->flags & SITE_NOT_IN_ALLOCATOR))
		return true;

	struct probed_thread *thread = probed_thread_of(task);

	if (!thread) {
		__sync_fetch_and_add(&drops.untracked_blocks, 1);
		return false;
	}

	struct allocator_call *call = &thread->call;

	if (site->role == PROBE_ALLOCATING)
		return begin_allocating(call, registers, site, record);
	if (site->role == PROBE_ALLOCATED)
		return end_allocating(call, registers, site, record);
	if (site->role != PROBE_THROWING)
		return !is_within(call, record);
	call->level = 0;
	return false;
}
