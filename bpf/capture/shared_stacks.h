/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Threads wait and allocate in the same few places over and over, so each such stack is sent once,
 * and events refer to it by its hash.
 */
#pragma once

#include "capture/stack.h"

/* A stack that has lost its slot to another is only sent again. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} sent_stacks SEC(".maps");

static long hash_frame(__u32 index, struct sample_record **context)
{
	struct sample_record *sample = *context;
	__u64 at = index;

	barrier_var(at);
	if (at < MAX_FRAMES)
		sample->id = mix(sample->id, sample->frames[at]);
	return 0;
}

/* Returns the stack's ID. `owner` keeps apart equal addresses that mean different code. */
static __always_inline __u64 send_stack_once(struct sample_record *sample, __u64 owner)
{
	sample->id = mix(owner, sample->end);
	bpf_loop(sample_word_count(sample), hash_frame, &sample, 0);
	sample->id = (sample->id & ~UNIQUE_STACK) ?: 1;

	__u32 index = sample->id % SENT_STACK_SLOTS;
	__u64 *slot = bpf_map_lookup_elem(&sent_stacks, &index);
	/* Generated code comes and goes at one address, so it is named again each second or so. */
	__u64 mark = sample->id + (shared.sending_epoch << 32) +
		     (sample->state & SAMPLE_THROUGH_JIT ? sample->header.time >> 30 : 0);

	if (slot && *slot != mark && send_record(&sample->header, sample_size(sample)))
		*slot = mark;
	return sample->id;
}

/* The same for a thread's own, as it was walked. One that was handed over has no hash. */
static __always_inline __u64 share_stack(struct walk *walk, struct task_struct *task)
{
	struct sample_record *sample = &walk->sample;

	if (sample->state & SAMPLE_HANDED_OVER) {
		sample->id = sample->header.time | UNIQUE_STACK;
		send_record(&sample->header, sample_size(sample));
		return sample->id;
	}
	return send_stack_once(sample, mix(task->group_leader->start_time + sample->state,
					   walk->generation << 32 | sample->header.pid));
}
