/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Newer kernels can preempt a tracepoint's program, and then skip it for all other threads on that
 * CPU until it goes on. So an event that must not be missed, and that comes with preemption on, has
 * backups, each of which acts if those before it have not. With one, a storm of short processes
 * still loses a few in a thousand. The kernel counts what it skips, and so user space can tell how
 * many all have missed.
 */
#pragma once

#include "capture/ring.h"

#define HANDLED_SLOTS 1024

/* An event that has lost its slot is only handled again. */
__u64 handled_events[HANDLED_SLOTS] = {};

__u64 events_backed_up = 0;

/* `event` tells it from the current thread's others. */
static __always_inline bool claim_event(struct task_struct *task, __u64 event, bool is_backup)
{
	__u64 mark = mix(mix(task->start_time, task->pid), event);
	__u64 *slot = &handled_events[mark % HANDLED_SLOTS];

	if (*slot == mark)
		return false;
	*slot = mark;
	if (is_backup)
		__sync_fetch_and_add(&events_backed_up, 1);
	return true;
}

#define PROCESS_PROGRAM(name, event, is_backup)       \
	SEC("tp_btf/sched_process_" #event)           \
	int BPF_PROG(name, struct task_struct *task)  \
	{                                             \
		return take_##event(task, is_backup); \
	}

/* The kernel skips by program, so each is one of its own. They are attached in this order. */
#define WITH_BACKUPS(event)                               \
	PROCESS_PROGRAM(follow_##event, event, false)     \
	PROCESS_PROGRAM(back_up_##event##_1, event, true) \
	PROCESS_PROGRAM(back_up_##event##_2, event, true) \
	PROCESS_PROGRAM(back_up_##event##_3, event, true)
