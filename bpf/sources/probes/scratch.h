/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Scratch space for a hit. Its program can be preempted or sleep, so a CPU's own would not do: a
 * thread claims a piece, and gives it back.
 */
#pragma once

#include "capture/labels.h"
#include "capture/walk.h"
#include "sources/probes/readings.h"

/*
 * Any number of threads can be asleep over their drafts, waiting for one page. So a thread that
 * finds its CPU's taken has one allocated for this hit.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_PROBE_DRAFTS);
	__type(key, __u64); /* a CPU's number, or a task_struct */
	__type(value, struct probe_draft);
} probe_drafts SEC(".maps");

_Static_assert(sizeof(struct probe_draft) <= 4096 - 128, "the most that BPF allocates at once");

__u8 blank_draft[sizeof(struct probe_draft)] = {};

static __always_inline bool claim_draft_at(__u64 key)
{
	struct probe_draft *draft = bpf_map_lookup_elem(&probe_drafts, &key);

	if (!draft) {
		bpf_map_update_elem(&probe_drafts, &key, blank_draft, BPF_NOEXIST);
		draft = bpf_map_lookup_elem(&probe_drafts, &key);
	}
	return draft && !__sync_val_compare_and_swap(&draft->is_taken, 0, 1);
}

enum draft_owner { DRAFT_OF_NOBODY, DRAFT_OF_CPU, DRAFT_OF_THREAD };

VERIFIED_ONCE int claim_any_draft(void)
{
	return claim_draft_at(bpf_get_smp_processor_id()) ? DRAFT_OF_CPU
	       : claim_draft_at(bpf_get_current_task())	  ? DRAFT_OF_THREAD
							  : DRAFT_OF_NOBODY;
}

/* NULL if the kernel is out of memory. A program stays on its CPU, even when it sleeps. */
static __always_inline struct probe_draft *claim_draft(void)
{
	__u64 owner = (__u32)claim_any_draft();
	__u64 key = owner == DRAFT_OF_CPU ? bpf_get_smp_processor_id() : bpf_get_current_task();

	return bpf_map_lookup_elem(&probe_drafts, &key);
}

VERIFIED_ONCE int release_draft(struct probe_draft *draft)
{
	__u64 key = bpf_get_smp_processor_id();

	if (draft && draft == bpf_map_lookup_elem(&probe_drafts, &key)) {
		draft->is_taken = 0;
		return 0;
	}
	key = bpf_get_current_task();
	bpf_map_delete_elem(&probe_drafts, &key);
	return 0;
}

/* For labels and a stack. It is too large to be allocated, so nobody sleeps while holding one. */
struct probe_bench {
	__u64 is_taken;
	struct label_reader labels;
	struct walk walk;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct probe_bench);
} probe_benches SEC(".maps");

struct bench_search {
	__u32 next;
	int found;
};

static long try_bench(__u32 tries, struct bench_search *search)
{
	__u32 index = search->next % settings.probe_benches;
	struct probe_bench *bench = bpf_map_lookup_elem(&probe_benches, &index);

	if (bench && !bench->is_taken && !__sync_val_compare_and_swap(&bench->is_taken, 0, 1)) {
		search->found = (int)index;
		return 1;
	}
	/* Those that are taken would bunch up behind the CPU's own. */
	search->next = tries ? index + 1 : bpf_get_prandom_u32();
	return 0;
}

/* Returns its index, or -1 if all are held by threads that have been preempted. */
VERIFIED_ONCE int claim_bench(void)
{
	struct bench_search search = {bpf_get_smp_processor_id(), -1};

	bpf_loop(settings.probe_benches + 1, try_bench, &search, 0);
	return search.found;
}
