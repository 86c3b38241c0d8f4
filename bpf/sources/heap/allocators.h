/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * malloc and its kin. A call's arguments wait here for its result, so an allocation is one record,
 * and one function that calls another counts once.
 *
 * Memory is reported after it is allocated, and before it is freed or may be moved. So the records
 * of an address that is used again are in order, whichever threads make them.
 */
#pragma once

#include "abi/heap.h"
#include "capture/probe_traces.h"
#include "capture/ring.h"
#include "sources/probes/hooks.h"
#include "sources/probes/threads.h"

const volatile bool follows_allocators = false;

/* The outermost call of an allocator that a thread is in. */
struct allocator_call {
	__u64 cfa; /* 0 if there is none */
	__u64 size, result;
	__u64 window;
	__u32 site;
	__u32 moves_block;
};

THREAD_STATES(allocator_calls, struct allocator_call, forget_allocator);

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
	return allocator_arguments_of(site)->pointer ? argument_at(registers, 1) : returned;
}

/* At the same CFA it is a tail call, unless the end of the last one went unseen. */
static __always_inline bool is_within(const struct allocator_call *call,
				      const struct probe_record *record)
{
	return call->window == shared.probe_control.window &&
	       (record->cfa < call->cfa ||
		(record->cfa == call->cfa && record->site != call->site));
}

static __always_inline bool begin_allocating(struct allocator_call *call,
					     const saved_registers *registers,
					     const struct probe_site *site,
					     struct probe_record *record)
{
	__u64 size = argument_at(registers, allocator_arguments_of(site)->size);

	if (is_within(call, record))
		return false;
	if (allocator_arguments_of(site)->count) {
		__u64 count = argument_at(registers, allocator_arguments_of(site)->count);
		__u64 most = count ? ~0ULL / count : ~0ULL;

		barrier_var(most); /* or clang makes it a product of 128 bits, which BPF has not */
		size = size > most ? ~0ULL : size * count;
	}
	record->address = argument_at(registers, allocator_arguments_of(site)->pointer);
	*call = (struct allocator_call){
		record->cfa,
		size,
		argument_at(registers, allocator_arguments_of(site)->result),
		shared.probe_control.window,
		record->site,
		!!record->address};
	return record->address;
}

static __always_inline bool end_allocating(struct allocator_call *call,
					   const saved_registers *registers,
					   const struct probe_site *site,
					   struct probe_record *record)
{
	if (record->cfa != call->cfa || call->window != shared.probe_control.window)
		return false;
	call->cfa = 0;
	record->size = call->size;
	if (!call->result)
		record->address = result_in(registers, site);
	else if (!(__u32)SAVED_RESULT(registers))
		bpf_probe_read_user(&record->address, sizeof(record->address),
				    (void *)call->result);
	return record->address || call->moves_block;
}

static __always_inline bool is_worth_record(const saved_registers *registers,
					    struct task_struct *task, const struct probe_site *site,
					    struct probe_record *record)
{
	if (site->role == PROBE_FREE) {
		record->address = SAVED_ARGUMENT(registers, 1);
		return record->address;
	}
	if (!role_is_of_allocator(site->role) && !(site->flags & SITE_NOT_IN_ALLOCATOR))
		return true;

	struct allocator_call *call = thread_state_of(&allocator_calls, task);

	if (!call) {
		__sync_fetch_and_add(&shared.drops.by_cause[LOSS_UNTRACKED_ALLOCATION], 1);
		return false;
	}
	if (site->role == PROBE_ALLOCATING)
		return begin_allocating(call, registers, site, record);
	if (site->role == PROBE_ALLOCATED)
		return end_allocating(call, registers, site, record);
	if (site->role != PROBE_THROWING)
		return !is_within(call, record);
	call->cfa = 0;
	return false;
}

/* Returns whether to record the hit. */
static __always_inline bool follow_allocator(const saved_registers *registers,
					     struct task_struct *task,
					     const struct probe_site *site,
					     struct probe_record *record)
{
	if (!follows_allocators || !(site->flags & SITE_IS_OF_HEAP))
		return true;
	if (!is_worth_record(registers, task, site, record))
		return false;
	if (site->role == PROBE_FREE || site->role == PROBE_ALLOCATING)
		record->return_address = read_return_address(registers, record->cfa);
	return true;
}

/* Allocators are all that have return probes: see capture/probe_traces.h. */
static __always_inline void note_allocator_return(const saved_registers *registers,
						  const struct probe_site *site,
						  const struct probe_record *record)
{
	if (follows_allocators && site->cost == COST_RETURN)
		note_return(record->cfa, SAVED_PC(registers));
	else if (follows_allocators && site->role == PROBE_ALLOCATING)
		note_return(record->cfa, read_return_address(registers, record->cfa));
}
