/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Scratch space for a hit. Its program can be preempted or sleep, so a CPU's own would not do: a
 * thread claims a piece, and gives it back.
 */
#pragma once

#include "capture/labels.h"
#include "capture/walk.h"
#include "sources/probes/fetch_args.h"

/*
 * Any number of threads can be asleep over their pending records, waiting for one page. So a thread
 * that finds its CPU's taken has one allocated for this hit.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, __u64); /* a CPU's number, or a task_struct */
	__type(value, struct pending_record);
} pending_records SEC(".maps");

_Static_assert(sizeof(struct pending_record) <= 4096 - 128, "the most that BPF allocates at once");

__u8 blank_pending[sizeof(struct pending_record)] = {};

static __always_inline bool claim_pending_at(__u64 key)
{
	struct pending_record *pending = bpf_map_lookup_elem(&pending_records, &key);

	if (!pending) {
		bpf_map_update_elem(&pending_records, &key, blank_pending, BPF_NOEXIST);
		pending = bpf_map_lookup_elem(&pending_records, &key);
	}
	return pending && !__sync_val_compare_and_swap(&pending->is_taken, 0, 1);
}

enum pending_owner { PENDING_OF_NOBODY, PENDING_OF_CPU, PENDING_OF_THREAD };

VERIFIED_ONCE int claim_any_pending(void)
{
	return claim_pending_at(bpf_get_smp_processor_id()) ? PENDING_OF_CPU
	       : claim_pending_at(bpf_get_current_task())   ? PENDING_OF_THREAD
							    : PENDING_OF_NOBODY;
}

/* NULL if the kernel is out of memory. A program stays on its CPU, even when it sleeps. */
static __always_inline struct pending_record *claim_pending(void)
{
	__u64 owner = (__u32)claim_any_pending();
	__u64 key = owner == PENDING_OF_CPU ? bpf_get_smp_processor_id() : bpf_get_current_task();

	return bpf_map_lookup_elem(&pending_records, &key);
}

VERIFIED_ONCE int release_pending(struct pending_record *pending)
{
	__u64 key = bpf_get_smp_processor_id();

	if (pending && pending == bpf_map_lookup_elem(&pending_records, &key)) {
		pending->is_taken = 0;
		return 0;
	}
	key = bpf_get_current_task();
	bpf_map_delete_elem(&pending_records, &key);
	return 0;
}

/* For labels and a stack. It is too large to be allocated, so nobody sleeps while holding one. */
struct probe_scratch {
	__u64 is_taken;
	struct label_reader labels;
	struct walk walk;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct probe_scratch);
} probe_scratches SEC(".maps");

struct scratch_search {
	__u32 next;
	int found;
};

static long try_scratch(__u32 tries, struct scratch_search *search)
{
	__u32 index = search->next % settings.probe_scratch_count;
	struct probe_scratch *scratch = bpf_map_lookup_elem(&probe_scratches, &index);

	if (scratch && !scratch->is_taken &&
	    !__sync_val_compare_and_swap(&scratch->is_taken, 0, 1)) {
		search->found = (int)index;
		return 1;
	}
	/* Those that are taken would bunch up behind the CPU's own. */
	search->next = tries ? index + 1 : bpf_get_prandom_u32();
	return 0;
}

/* Returns its index, or -1 if all are held by threads that have been preempted. */
VERIFIED_ONCE int claim_scratch(void)
{
	struct scratch_search search = {bpf_get_smp_processor_id(), -1};

	bpf_loop(settings.probe_scratch_count + 1, try_scratch, &search, 0);
	return search.found;
}
