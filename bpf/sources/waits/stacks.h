/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The stacks and labels of threads that wait, and of those that wake them. */
#pragma once

#include "capture/labels.h"
#include "capture/shared_stacks.h"

#define MAX_WAKER_FRAMES 64

/* A thread may have this many copies of its stack made at once, and then one in each interval. */
#define COPY_BURST 32
#define COPY_INTERVAL 500000 /* ns */

/* Returns their ID. They are sent only if they differ from those of the thread's last wait. */
static __always_inline __u64 take_wait_labels(struct wait_state *state,
					      const struct record_header *event,
					      struct task_struct *task, enum reader_slot slot)
{
	__u64 size = 0;
	struct label_record *record = take_labels(slot, event, task, &size);

	if (!record || !size)
		return 0;
	identify_labels(record);
	record->header.kind = RECORD_WAIT_LABELS;

	__u64 mark = record->id + sending_epoch;

	if (mark != state->sent_labels && send_record(&record->header, size))
		state->sent_labels = mark;
	return record->id;
}

/*
 * Or one thread that switches all the time would leave no room for the others' stacks. Half of
 * its copies are kept for blocks, so that a flurry of preemptions cannot cost the next its stack.
 */
static __always_inline bool may_copy(struct wait_state *state, __u64 now, bool is_block)
{
	__u64 burst = is_block ? COPY_BURST : COPY_BURST / 2;

	if (state->copies_paid_until > now + burst * COPY_INTERVAL)
		return false;
	state->copies_paid_until =
		(state->copies_paid_until > now ? state->copies_paid_until : now) + COPY_INTERVAL;
	return true;
}

/*
 * Of the thread that is leaving the CPU or has just come back. It takes the labels too. Records are
 * read in the order of time, so `time` is before that of any record of the wait.
 */
static __always_inline __u64 take_wait_stack(void *context, struct wait_state *state,
					     struct task_struct *task, __u32 pid, bool is_back,
					     __u64 time)
{
	struct walk *walk = begin_walk(is_back ? WALK_FOR_RESUMPTION : WALK_FOR_SWITCH,
				       RECORD_WAIT_STACK, task, pid);

	if (!walk)
		return UNIQUE_STACK;

	struct sample_record *sample = &walk->sample;

	sample->header.time = time;
	add_kernel_frames(context, sample);

	bool has_user_frame = find_user_frame(walk, task);

	state->labels = has_user_frame ? take_wait_labels(state, &sample->header, task,
							  is_back ? READER_FOR_RESUMPTION
								  : READER_FOR_SWITCH)
				       : 0;
	if (has_user_frame && walk_until_stuck(walk, settings.unwinds_in_bpf)) {
		sample->end = STACK_FELL_BEHIND;
		if (may_copy(state, sample->header.time,
			     is_back ? state->block_end : task->__state != TASK_RUNNING))
			hand_over_rest(walk, task);
	}
	if (has_user_frame)
		add_python_stack(&walk->python, sample, &walk->innermost, task);
	return share_stack(walk, task);
}

/* Only its kernel frames, which tell a thread that wakes another from an interrupt that does. */
static __always_inline __u64 take_waker_stack(void *context, struct task_struct *woken, __u32 pid)
{
	struct walk *walk = begin_walk(WALK_FOR_WAKER, RECORD_WAKER_STACK, woken, pid);

	if (!walk)
		return 0;

	struct sample_record *sample = &walk->sample;

	count_kernel_frames(sample, bpf_get_stack(context, sample->frames,
						  MAX_WAKER_FRAMES * sizeof(__u64), 0));
	sample->end = STACK_END_UNKNOWN;
	return send_stack_once(sample, 0);
}
