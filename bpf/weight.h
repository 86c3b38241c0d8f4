/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * How much CPU time a sample stands for.
 *
 * On cpu-clock that is the period. A period in cycles takes more or less time as the clock speed
 * changes, so there a sample weighs the time that its CPU has been busy since the last one.
 */
#pragma once

#include "common.h"

struct busy_clock {
	__u64 read_at;
	__u64 unclaimed_ns;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct busy_clock);
} busy_clocks SEC(".maps");

static __always_inline struct busy_clock *advance_busy_clock(bool was_busy)
{
	__u32 zero = 0;
	struct busy_clock *clock = bpf_map_lookup_elem(&busy_clocks, &zero);

	if (!clock)
		return NULL;

	__u64 now = bpf_ktime_get_ns(), before = clock->read_at;

	clock->read_at = now;
	/* A sample can interrupt the switch below and read the clock later than it did. */
	if (was_busy && before && now > before)
		clock->unclaimed_ns += now - before;
	return clock;
}

/* Loaded only when weights are measured. */
SEC("tp_btf/sched_switch")
int BPF_PROG(follow_idle, bool preempted, struct task_struct *previous, struct task_struct *next)
{
	if (!previous->pid || !next->pid)
		advance_busy_clock(previous->pid);
	return 0;
}

/* Call it for every sample, a target's or not: the time belongs to whoever was running. */
static __always_inline __u64 claim_weight(struct task_struct *task)
{
	if (!settings.measure_weights)
		return settings.period_ns;

	struct busy_clock *clock = task->pid ? advance_busy_clock(true) : NULL;

	if (!clock)
		return 0;

	__u64 weight = clock->unclaimed_ns;

	clock->unclaimed_ns = 0;
	return weight ?: settings.period_ns;
}
