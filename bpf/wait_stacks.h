/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Threads wait in the same few places over and over, so each stack is sent once, and waits refer
 * to it by its hash.
 */
#pragma once

#include "labels.h"
#include "stack.h"

#define SENT_STACK_SLOTS 32768
#define MAX_WAKER_FRAMES 64

/* A thread may have this many copies of its stack made at once, and then one in each interval. */
#define COPY_BURST 32
#define COPY_INTERVAL 500000 /* ns */

/* A stack that has lost its slot to another is only sent again. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, SENT_STACK_SLOTS);
	__type(key, __u32);
	__type(value, __u64);
} sent_stacks SEC(".maps");

static long hash_frame(__u32 index, struct sample_record **context)
{
	struct sample_record *sample = *context;
	__u64 at = index;

	barrier_var(at);
	if (at < MAX_KERNEL_FRAMES + MAX_USER_FRAMES)
		sample->id = mix(sample->id, sample->frames[at]);
	return 0;
}

/* Returns the stack's ID. `owner` keeps apart equal addresses that mean different code. */
static __always_inline __u64 send_stack_once(struct sample_record *sample, __u64 owner)
{
	sample->id = mix(owner, sample->end);
	bpf_loop(sample->kernel_frames + sample->user_frames, hash_frame, &sample, 0);
	sample->id = (sample->id & ~UNIQUE_STACK) ?: 1;

	__u32 index = sample->id % SENT_STACK_SLOTS;
	__u64 *slot = bpf_map_lookup_elem(&sent_stacks, &index);

	if (slot && *slot != sample->id && send_record(&sample->header, sample_size(sample)))
		*slot = sample->id;
	return sample->id;
}

/* Returns their ID. They are sent only if they differ from those of the thread's last wait. */
static __always_inline __u64 take_wait_labels(struct wait_state *state,
					      const struct record_header *event,
					      struct task_struct *task)
{
	__u64 size = 0;
	struct label_record *record = take_labels(READER_FOR_SWITCH, event, task, &size);

	if (!record || !size)
		return 0;
	identify_labels(record);
	record->header.kind = RECORD_WAIT_LABELS;
	if (record->id != state->sent_labels && send_record(&record->header, size))
		state->sent_labels = record->id;
	return record->id;
}

/* Or one thread that switches all the time would leave no room for the others' stacks. */
static __always_inline bool may_copy(struct wait_state *state, __u64 now)
{
	if (state->copies_paid_until > now + (__u64)COPY_BURST * COPY_INTERVAL)
		return false;
	state->copies_paid_until =
		(state->copies_paid_until > now ? state->copies_paid_until : now) + COPY_INTERVAL;
	return true;
}

/* Of the thread that is leaving the CPU. It takes the labels too. */
static __always_inline __u64 take_wait_stack(void *context, struct wait_state *state,
					     struct task_struct *task, __u32 pid)
{
	struct walk *walk = begin_walk(WALK_FOR_SWITCH, RECORD_WAIT_STACK, task, pid);

	if (!walk)
		return UNIQUE_STACK;

	struct sample_record *sample = &walk->sample;

	add_kernel_frames(context, sample);

	bool has_user_frame = find_user_frame(walk, task);

	state->labels = has_user_frame ? take_wait_labels(state, &sample->header, task) : 0;
	if (has_user_frame && walk_until_stuck(walk, settings.unwinds_in_bpf)) {
		sample->end = STACK_RING_FULL;
		if (may_copy(state, sample->header.time))
			hand_over_rest(walk, task);
	}
	if (sample->state & SAMPLE_HANDED_OVER) {
		sample->id = sample->header.time | UNIQUE_STACK;
		send_record(&sample->header, sample_size(sample));
		return sample->id;
	}
	return send_stack_once(sample,
			       mix(task->group_leader->start_time, walk->generation << 32 | pid));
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
