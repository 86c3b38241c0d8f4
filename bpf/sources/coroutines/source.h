/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Which threads are running a coroutine, so that only their waits need be followed. The table is
 * not locked, and an entry can lose its slot: then a wait within that run has no stack.
 */
#pragma once

#include "abi/coroutines.h"
#include "abi/heap.h"
#include "sources/coroutines/chains.h"
#include "sources/probes/hooks.h"

#define RUN_SLOTS 4096

const volatile bool follows_runs = false;

/* The CFA of a thread's outermost run. */
struct thread_run {
	__u64 tid, cfa;
};

static struct thread_run thread_runs[RUN_SLOTS];

static __always_inline bool is_in_run(struct task_struct *task)
{
	__u32 tid = task->pid;

	return thread_runs[tid % RUN_SLOTS].tid == tid;
}

static __always_inline __u32 follow_run(struct task_struct *task, const struct probe_site *site,
					const struct probe_record *record)
{
	if (!follows_runs || site->flags & SITE_IS_OF_HEAP)
		return 0;

	__u32 tid = task->pid;
	__u64 cfa = record->cfa;
	struct thread_run *run = &thread_runs[tid % RUN_SLOTS];
	bool is_outermost = run->tid != tid || cfa >= run->cfa;

	if (is_outermost && (site->role == PROBE_SPAN_BEGIN || site->flags & SITE_BEGINS_RUN))
		*run = (struct thread_run){tid, cfa};
	else if (run->tid == tid &&
		 ((is_outermost && site->role == PROBE_SPAN_END) || site->flags & SITE_ENDS_RUN))
		run->tid = 0;
	return 0;
}

static const struct probe_hooks coroutines_hooks = {.on_hit = follow_run,
						    .read_own_form = fetch_chain};
