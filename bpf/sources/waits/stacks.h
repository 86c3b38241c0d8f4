/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The stacks and labels of threads that wait, and of those that wake them. */
#pragma once

#include "abi/waits.h"
#include "capture/labels.h"
#include "capture/shared_stacks.h"

#define MAX_WAKER_FRAMES 64

/* A thread may have this many copies of its stack made at once, and then one in each interval. */
#define COPY_BURST 32
#define COPY_INTERVAL 500000 /* ns */

/* Only the first two take labels. */
enum wait_slot { FOR_SWITCH, FOR_RESUMPTION, FOR_WAKER, FOR_SLEEPER, WAIT_SLOTS };

PER_CPU_SCRATCH(wait_walks, struct walk, WAIT_SLOTS);
PER_CPU_SCRATCH(wait_labels, struct label_reader, FOR_WAKER);
TAIL_CALLED_UNWINDERS(follow_switch, wait_walks, FOR_SWITCH);
TAIL_CALLED_UNWINDERS(follow_resumption, wait_walks, FOR_RESUMPTION);
TAIL_CALLED_UNWINDERS(follow_end_of_switch, wait_walks, FOR_RESUMPTION);

/* Returns their ID. They are sent only if they differ from those of the thread's last wait. */
static __always_inline __u64 take_wait_labels(struct wait_state *state,
					      const struct record_header *event,
					      struct task_struct *task, enum wait_slot slot)
{
	__u64 size = 0;
	struct label_record *record = take_labels(&wait_labels, slot, event, task, &size);

	if (!record || !size)
		return 0;
	identify_labels(record);
	record->header.kind = RECORD_WAIT_LABELS;

	__u64 mark = record->id + shared.sending_epoch;

	if (mark != state->sent_labels && send_record(&record->header, size))
		state->sent_labels = mark;
	return record->id;
}

/*
 * Or one thread that switches all the time would leave no room for the others' stacks. Half of
 * its copies are kept for blocks, so that a flurry of preemptions cannot cost the next its stack.
 */
static __always_inline bool may_copy(const struct wait_state *state, __u64 now, bool is_block)
{
	__u64 burst = is_block ? COPY_BURST : COPY_BURST / 2;

	return state->copies_paid_until <= now + burst * COPY_INTERVAL;
}

static __always_inline void pay_for_copy(struct wait_state *state, __u64 now)
{
	state->copies_paid_until =
		(state->copies_paid_until > now ? state->copies_paid_until : now) + COPY_INTERVAL;
}

/*
 * Of the thread that is leaving the CPU or has just come back. It takes the labels too. Records are
 * read in the order of time, so `time` is before that of any record of the wait.
 */
static __always_inline __u64 take_wait_stack(struct unwinders unwinders, struct wait_state *state,
					     struct task_struct *task, __u32 pid, bool is_back,
					     __u64 time)
{
	enum wait_slot slot = is_back ? FOR_RESUMPTION : FOR_SWITCH;
	struct walk *walk = begin_walk(&wait_walks, slot, RECORD_WAIT_STACK, task, pid);

	if (!walk)
		return UNIQUE_STACK;

	struct sample_record *sample = &walk->sample;

	sample->header.time = time;
	add_kernel_frames(unwinders.context, sample);
	state->labels = 0;
	if (start_from_kernel(walk, task)) {
		state->labels = take_wait_labels(state, &sample->header, task, slot);

		bool is_block = is_back ? state->block_end : task->__state != TASK_RUNNING;

		if (capture_stack(walk, task, unwinders, settings.unwinds_in_bpf,
				  may_copy(state, time, is_block) ? MAY_COPY : STACK_FELL_BEHIND))
			pay_for_copy(state, time);
	}
	return share_stack(walk, task);
}

/* Only its kernel frames, which tell a thread that wakes another from an interrupt that does. */
static __always_inline __u64 take_waker_stack(void *context, struct task_struct *woken, __u32 pid)
{
	struct walk *walk = begin_walk(&wait_walks, FOR_WAKER, RECORD_WAKER_STACK, woken, pid);

	if (!walk)
		return 0;

	struct sample_record *sample = &walk->sample;

	count_kernel_frames(sample, bpf_get_stack(context, sample->frames,
						  MAX_WAKER_FRAMES * sizeof(__u64), 0));
	sample->end = STACK_END_UNKNOWN;
	return send_stack_once(sample, 0);
}
