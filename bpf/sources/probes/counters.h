/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The kernel's counters for the current thread, as a call begins or ends. */
#pragma once

#include "abi/probes.h"
#include "sources/probes/threads.h"
#include "sources/unseen_switch.h"

/* A probe's program can be preempted in this by a switch, which does the same. */
static __always_inline void catch_up(struct thread_clock *clock, struct task_struct *task)
{
	__u64 run_before = clock->run_before;
	__u64 left_at = clock->left_at ? __sync_lock_test_and_set(&clock->left_at, 0) : 0;

	if (left_at)
		__sync_fetch_and_add(&clock->off_cpu_ns,
				     came_back_at(task, left_at, run_before) - left_at);
}

/* Only threads that have hit a probe have a clock. */
SEC("tp_btf/sched_switch")
int BPF_PROG(follow_clocks, bool is_preempted, struct task_struct *previous,
	     struct task_struct *next)
{
	struct probed_thread *thread = find_probed_thread(previous);

	if (thread) {
		catch_up(&thread->clock, previous);
		thread->clock.left_at = bpf_ktime_get_ns();
		thread->clock.run_before = time_run(previous);
	}
	thread = find_probed_thread(next);
	if (thread && thread->clock.left_at) {
		thread->clock.off_cpu_ns += bpf_ktime_get_ns() - thread->clock.left_at;
		thread->clock.left_at = 0;
	}
	return 0;
}

static __always_inline __u64 time_off_cpu(struct task_struct *task)
{
	struct probed_thread *thread = settings.probes_time_cpu ? probed_thread_of(task) : NULL;

	if (!thread)
		return -1;
	catch_up(&thread->clock, task);
	return thread->clock.off_cpu_ns;
}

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

static __always_inline void read_counters(struct probe_counters *counters, __u64 off_cpu_ns,
					  struct task_struct *task)
{
	struct mm_struct *mm = BPF_CORE_READ(task, mm);

	counters->off_cpu_ns = off_cpu_ns;
	counters->user_ns = task->utime;
	counters->system_ns = task->stime;
	counters->children_user_ns = task->signal->cutime;
	counters->children_system_ns = task->signal->cstime;
	counters->resident_pages = count_pages(mm, PAGES_OF_FILES) +
				   count_pages(mm, PAGES_ANONYMOUS) + count_pages(mm, PAGES_SHARED);
	counters->peak_pages = BPF_CORE_READ(mm, hiwater_rss);
	counters->swapped_pages = count_pages(mm, PAGES_SWAPPED);
	counters->minor_faults = task->min_flt;
	counters->major_faults = task->maj_flt;
	counters->bytes_read = counters->bytes_written = -1;
	if (bpf_core_field_exists(task->ioac.rchar)) {
		counters->bytes_read = task->ioac.rchar;
		counters->bytes_written = task->ioac.wchar;
	}
	counters->voluntary_switches = task->nvcsw;
	counters->involuntary_switches = task->nivcsw;
}
