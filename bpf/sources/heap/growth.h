/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The stacks that make resident memory grow. The kernel adds to a process's count of pages a few
 * dozen at a time, so each step up goes to the thread that causes it: a sample, by bytes.
 */
#pragma once

#include "abi/heap.h"
#include "capture/labels.h"
#include "capture/stack.h"
#include "sources/resident_pages.h"

#define PAGE_COUNTS 4

/* As last seen. */
struct resident_count {
	__u64 memory; /* its mm_struct, which an exec replaces */
	__u64 pages[PAGE_COUNTS];
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct resident_count);
} resident_counts SEC(".maps");

PER_CPU_SCRATCH(growth_walks, struct walk, 1);
PER_CPU_SCRATCH(growth_labels, struct label_reader, 1);
TAIL_CALLED_UNWINDERS(follow_growth, growth_walks, 0);

static __always_inline __u64 pages_gained(__u32 pid, struct mm_struct *mm, __u32 kind)
{
	struct resident_count *last = bpf_map_lookup_elem(&resident_counts, &pid);
	__u64 now = count_pages(mm, kind), index = kind;

	if (!last || last->memory != (__u64)mm) {
		struct resident_count first = {.memory = (__u64)mm};

		for (int i = 0; i < PAGE_COUNTS; i++)
			first.pages[i] = count_pages(mm, i);
		bpf_map_update_elem(&resident_counts, &pid, &first, BPF_ANY);
		return 0;
	}
	barrier_var(index);
	if (index >= PAGE_COUNTS || last->pages[index] == now)
		return 0;

	__u64 before = __sync_lock_test_and_set(&last->pages[index], now);

	return now > before ? now - before : 0;
}

SEC("tp_btf/rss_stat")
int BPF_PROG(follow_growth, struct mm_struct *mm, int kind)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 pid = process_id(task);

	if (!is_profiled(pid) || mm != task->mm || kind == PAGES_SWAPPED)
		return 0;

	__u64 pages = pages_gained(pid, mm, kind);
	struct walk *walk = pages ? begin_walk(&growth_walks, 0, RECORD_GROWTH, task, pid) : NULL;

	if (!walk)
		return 0;
	walk->sample.weight_bytes = pages * settings.page_size;

	bool has_user_frame = start_from_kernel(walk, task);

	if (has_user_frame)
		capture_stack(walk, task, (struct unwinders){ctx, &follow_growth_unwinders},
			      settings.unwinds_in_bpf, MAY_COPY);
	if (!has_user_frame || send_sample_labels(&growth_labels, &walk->sample, task))
		send_record(&walk->sample.header, sample_size(&walk->sample));
	return 0;
}
