/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * How much CPU time a sample stands for.
 *
 * On cpu-clock that is the average period. A period in cycles takes more or less time as the clock
 * speed changes, so there a sample weighs the time that its CPU has been busy since the last one.
 *
 * A sample can interrupt a switch. But it leaves the clock alone in the idle task, which is where
 * idle time is added up.
 */
#pragma once

#include "abi/cpu.h"
#include "abi/cpu/dither.h"
#include "common.h"

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct busy_clock);
} busy_clocks SEC(".maps");

/* User space sets it. Time before that, such as set-up or a rest, belongs to no sample. */
__u64 sampling_since = 0;
/* User space sets it. From then on, the timers fire more often than samples are due. */
__u64 samples_spare_from = 0;

static __always_inline bool is_spare_sample(void)
{
	return !settings.measure_weights && bpf_get_prandom_u32() % (SAMPLES_PER_SPARE + 1) == 0 &&
	       bpf_ktime_get_ns() >= samples_spare_from;
}

static __always_inline struct busy_clock *own_busy_clock(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&busy_clocks, &zero);
}

static __always_inline void skip_unsampled_time(struct busy_clock *clock)
{
	__u64 since = sampling_since;

	if (clock->claimed_at < since) {
		clock->claimed_at = since;
		clock->idle_ns = 0;
	}
}

static __always_inline void end_idle_time(struct busy_clock *clock)
{
	skip_unsampled_time(clock);

	__u64 from = clock->idle_since > clock->claimed_at ? clock->idle_since : clock->claimed_at;

	clock->idle_ns += bpf_ktime_get_ns() - from;
	clock->idle_since = 0;
}

/* Loaded only when weights are measured. */
SEC("tp_btf/sched_switch")
int BPF_PROG(follow_idle, bool preempted, struct task_struct *previous, struct task_struct *next)
{
	struct busy_clock *clock = own_busy_clock();

	if (!clock)
		return 0;
	/* The switch that ended it may have gone unseen. */
	if (!previous->pid || clock->idle_since)
		end_idle_time(clock);
	if (!next->pid)
		clock->idle_since = bpf_ktime_get_ns();
	return 0;
}

/* Call it for every sample, a target's or not. Where weights are measured, they tell this. */
static __always_inline __u64 claim_interval(void)
{
	struct busy_clock *clock = settings.measure_weights ? NULL : own_busy_clock();

	if (!clock)
		return 0;
	skip_unsampled_time(clock);

	__u64 now = bpf_ktime_get_ns(), interval = now - clock->claimed_at;

	clock->claimed_at = now;
	return interval <= LONGEST_INTERVAL * settings.period_ns ? interval : 0;
}

/* Call it for every sample, a target's or not: the time belongs to whoever was running. */
static __always_inline __u64 claim_weight(struct task_struct *task)
{
	/* No switch tells when an idle CPU works. User space keeps a period about this long. */
	struct busy_clock *clock = settings.measure_weights && task->pid ? own_busy_clock() : NULL;

	if (!clock)
		return settings.period_ns;
	skip_unsampled_time(clock);

	__u64 now = bpf_ktime_get_ns(), unclaimed_from = clock->claimed_at + clock->idle_ns;
	__u64 weight = now > unclaimed_from ? now - unclaimed_from : 1;

	clock->claimed_at = now;
	clock->idle_ns = 0;
	clock->total.samples++;
	clock->total.ns += weight;
	return weight;
}
