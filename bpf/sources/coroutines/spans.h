/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What BPF remembers of the runs of coroutines. These tables are not locked, and an entry can lose
 * its slot: then a run's end tells less, or a block within it has no stack.
 */
#pragma once

#include "abi/probes.h"
#include "common.h"

#define SPAN_SLOTS 4096

/* `check` is the place XOR the value, so one that two threads have written matches no place. */
struct carried_value {
	__u64 check, value;
};

struct carried_value carried_values[SPAN_SLOTS] = {};

/* The level of a thread's outermost run. */
struct thread_run {
	__u64 tid, level;
};

struct thread_run thread_runs[SPAN_SLOTS] = {};

static __always_inline struct carried_value *carried_slot(__u64 place)
{
	return &carried_values[(place >> 20) % SPAN_SLOTS];
}

static __always_inline void carry(__u64 place, __u64 value)
{
	*carried_slot(place) = (struct carried_value){place ^ value, value};
}

static __always_inline __u64 take_carried(__u64 place)
{
	const volatile struct carried_value *slot = carried_slot(place);
	__u64 value = slot->value;

	return (slot->check ^ value) == place ? value : 0;
}

static __always_inline bool is_in_run(struct task_struct *task)
{
	__u32 tid = task->pid;

	return thread_runs[tid % SPAN_SLOTS].tid == tid;
}

static __always_inline void follow_run(struct task_struct *task, const struct probe_site *site,
				       __u64 level)
{
	__u32 tid = task->pid;
	struct thread_run *run = &thread_runs[tid % SPAN_SLOTS];
	bool is_outermost = run->tid != tid || level >= run->level;

	if (is_outermost && (site->role == PROBE_SPAN_BEGIN || site->flags & SITE_BEGINS_RUN))
		*run = (struct thread_run){tid, level};
	else if (run->tid == tid &&
		 ((is_outermost && site->role == PROBE_SPAN_END) || site->flags & SITE_ENDS_RUN))
		run->tid = 0;
}
