/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The kernel's counts of a process's pages. */
#pragma once

#include "common.h"

enum page_count { PAGES_OF_FILES, PAGES_ANONYMOUS, PAGES_SWAPPED, PAGES_SHARED };

/*
 * Each CPU, or before Linux 6.2 each thread, holds back a few pages' worth of changes.
 * Inlined in a loop, the offset that this kernel lacks would be worked out before it.
 */
static __attribute__((noinline)) __u64 count_pages(struct mm_struct *mm, enum page_count kind)
{
	struct mm_struct___before_6_2 *old = (void *)mm;
	long pages = 0;

	if (bpf_core_field_exists(old->rss_stat.count))
		bpf_probe_read_kernel(&pages, sizeof(pages),
				      (void *)old + bpf_core_field_offset(old->rss_stat.count) +
					      kind * sizeof(pages));
	else if (bpf_core_field_exists(mm->rss_stat))
		bpf_probe_read_kernel(
			&pages, sizeof(pages),
			(void *)mm + bpf_core_field_offset(mm->rss_stat) +
				kind * (__u64)bpf_core_type_size(struct percpu_counter) +
				bpf_core_field_offset(struct percpu_counter, count));
	return pages > 0 ? pages : 0;
}
