/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The kernel's counters for the current thread, as a call begins or ends. */
#pragma once

#include "sources/probes/hooks.h"
#include "sources/probes/threads.h"
#include "sources/resident_pages.h"
#include "sources/unseen_switch.h"

const volatile bool reads_counters = false, counts_time_off_cpu = false;

/* The kernel's own CPU times move only at a tick, so a thread's time off the CPU is counted here.
 */
struct thread_clock {
	__u64 left_at, run_before;
	__u64 off_cpu_ns;
};

THREAD_STATES(thread_clocks, struct thread_clock, forget_clock);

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
	struct thread_clock *clock = find_thread_state(&thread_clocks, previous);

	if (clock) {
		catch_up(clock, previous);
		clock->left_at = bpf_ktime_get_ns();
		clock->run_before = time_run(previous);
	}
	clock = find_thread_state(&thread_clocks, next);
	if (clock && clock->left_at) {
		clock->off_cpu_ns += bpf_ktime_get_ns() - clock->left_at;
		clock->left_at = 0;
	}
	return 0;
}

static __always_inline __u64 time_off_cpu(struct task_struct *task)
{
	struct thread_clock *clock =
		counts_time_off_cpu ? thread_state_of(&thread_clocks, task) : NULL;

	if (!clock)
		return -1;
	catch_up(clock, task);
	return clock->off_cpu_ns;
}

static __always_inline __u32 needs_of_counters(struct task_struct *task,
					       const struct probe_site *site,
					       const struct probe_record *record)
{
	return reads_counters && site->role & (ROLE_BEGINS | ROLE_ENDS) ? NEEDS_COUNTERS : 0;
}

static __attribute__((noinline)) void read_counters(struct probe_counters *counters)
{
	struct task_struct *task = bpf_get_current_task_btf();

	counters->waited_ns = time_off_cpu(task);

	struct mm_struct *mm = BPF_CORE_READ(task, mm);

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

static const struct probe_hooks calls_hooks = {.on_hit = needs_of_counters,
					       .read_counters = read_counters};
