/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* How long a cgroup's quota has held back the threads of one CPU's run queue. */
#pragma once

#include "common.h"

/* An address for throttled_time(), or 0 if the kernel has no quotas. */
static __always_inline __u64 run_queue_of(struct task_struct *task)
{
	if (!bpf_core_field_exists(struct cfs_rq, throttled_clock_pelt_time))
		return 0;
	return (__u64)BPF_CORE_READ(task, se.cfs_rq);
}

/* A clock that runs only while the queue is throttled, be it by a cgroup above its own. */
static __always_inline __u64 throttled_time(__u64 address)
{
	struct cfs_rq *queue = (struct cfs_rq *)address;

	if (!queue)
		return 0;
	if (bpf_core_field_exists(queue->throttled_clock_self_time)) {
		__u64 since = BPF_CORE_READ(queue, throttled_clock_self);

		return BPF_CORE_READ(queue, throttled_clock_self_time) +
		       (since ? BPF_CORE_READ(queue, rq, clock) - since : 0);
	}
	/* Before Linux 6.6 there is only this one, which slows down with the CPU. */
	if (!bpf_core_field_exists(queue->throttled_clock_pelt_time))
		return 0;

	__u64 total = BPF_CORE_READ(queue, throttled_clock_pelt_time);

	if (!BPF_CORE_READ(queue, throttle_count))
		return total;
	return total + BPF_CORE_READ(queue, rq, clock_pelt) -
	       BPF_CORE_READ(queue, rq, lost_idle_time) -
	       BPF_CORE_READ(queue, throttled_clock_pelt);
}
