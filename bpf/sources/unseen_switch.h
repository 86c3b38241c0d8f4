/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A kernel may not run our programs for every switch: some skip those that happen on behalf of
 * certain other tasks. A thread's leaving is always seen, and the scheduler's own counters then
 * tell what became of it.
 */
#pragma once

#include "common.h"

static __always_inline __u64 time_run(struct task_struct *task)
{
	return task->se.sum_exec_runtime;
}

static __always_inline __u64 time_queued(struct task_struct *task)
{
	return bpf_core_field_exists(task->sched_info.run_delay) ? task->sched_info.run_delay : 0;
}

/* For a thread that is on a CPU, and was not at `since`. Until it leaves, this is up to a tick
 * late. */
static __always_inline __u64 came_back_at(struct task_struct *task, __u64 since, __u64 run_before)
{
	__u64 back = bpf_ktime_get_ns() - (time_run(task) - run_before);

	return back > since ? back : since;
}
