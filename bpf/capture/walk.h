/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The state of one stack while it is being taken, which all unwinders share. */
#pragma once

#include "abi/frames.h"
#include "machine.h"

/* One helper call reads the rest of a page, which usually holds many frames. */
struct unwind_memory {
	__u64 window_start;
	__u64 window_size;
	__u64 window[STACK_PAGE_SIZE / sizeof(__u64)];
};

/* It lives in a map, where the verifier does not follow values from step to step. */
struct walk {
	struct sample_record sample;
	struct unwind_cursor cursor, innermost;
	struct pending_returns returns;
	__u64 generation;
	struct runtime_source runtime; /* whose unwinder is being called */
	__u64 owner; /* identifies the process and its program, for keys in the unwinders' caches */
	union {
		struct unwind_memory memory;
		/* For each runtime's unwinder in turn, once the native one is done. */
		__u64 scratch[STACK_PAGE_SIZE / sizeof(__u64)];
	};
	saved_registers user; /* too large for the 512 bytes of stack that all calls share */
};

static __always_inline bool record_frame(struct sample_record *sample, __u64 address)
{
	__u64 at = (__u64)sample->kernel_frames + sample->user_frames;

	barrier_var(at);
	if (sample->user_frames == MAX_USER_FRAMES || at >= MAX_KERNEL_FRAMES + MAX_USER_FRAMES)
		return false;
	sample->frames[at] = address;
	sample->user_frames++;
	return true;
}

/* A walk's `owner`, for a thread of the process that has those sources. */
static __always_inline __u64 owner_of_frames(const struct thread_sources *sources,
					     const struct task_struct *task)
{
	return mix(mix(0, sources->as_of), task->group_leader->start_time);
}
