/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Takes the current thread's stack, for any kind of event. */
#pragma once

#include "capture/handover.h"
#include "capture/probe_traces.h"
#include "capture/targets.h"
#include "unwinders/native.h"

#define RESTART_DISTANCE 32768

/*
 * A CPU's scratch space. Programs can interrupt one another, but the kernel skips one that is under
 * way on its CPU, even if it was preempted. Probes are the exception, and have their own.
 */
enum walk_slot {
	WALK_FOR_SAMPLE,
	WALK_FOR_SWITCH,
	WALK_FOR_RESUMPTION,
	WALK_FOR_WAKER,
	WALK_FOR_SLEEPER,
	WALK_FOR_GROWTH,
	WALK_SLOTS
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, WALK_SLOTS);
	__type(key, __u32);
	__type(value, struct walk);
} walks SEC(".maps");

#define KERNEL_STACK_SIZE (MAX_KERNEL_FRAMES * sizeof(__u64))

/* `size` is what the helper that wrote the frames returned. */
static __always_inline void count_kernel_frames(struct sample_record *sample, long size)
{
	if (size > 0)
		sample->kernel_frames = (__u64)size / sizeof(__u64);
	if (sample->kernel_frames == MAX_KERNEL_FRAMES)
		sample->state |= SAMPLE_KERNEL_CUT;
}

static __always_inline void add_kernel_frames(void *context, struct sample_record *sample)
{
	count_kernel_frames(sample, bpf_get_stack(context, sample->frames, KERNEL_STACK_SIZE, 0));
}

/* As they were when the thread last entered the kernel, be it for this sample. */
static __always_inline void read_user_registers(struct task_struct *task, saved_registers *user)
{
	bpf_probe_read_kernel(user, sizeof(*user), (void *)bpf_task_pt_regs(task));
}

static __always_inline struct unwind_cursor innermost_frame(const saved_registers *user)
{
	struct unwind_cursor cursor = cursor_of(user);

	/* In a system call, it is already past the instruction, and maybe past the function. */
	cursor.pc -= is_in_system_call(user);
	return cursor;
}

static __always_inline void set_out(struct walk *walk, struct task_struct *task,
				    struct unwind_cursor innermost, bool is_in_kernel)
{
	walk->innermost = innermost;
	see_through_probes(&walk->innermost, &walk->returns, task, is_in_kernel);
	walk->cursor = walk->innermost;
}

/* Sets the cursor and returns true, or finishes the sample if there is nothing to unwind. */
static __always_inline bool find_user_frame(struct walk *walk, struct task_struct *task)
{
	struct sample_record *sample = &walk->sample;
	saved_registers *user = &walk->user;

	if (task->flags & PF_KTHREAD) {
		sample->end = STACK_COMPLETE;
		return false;
	}
	/* During exec the registers are the old program's, and the memory is the new one's. */
	if (!task->mm || !task->mm->start_code) {
		sample->end = STACK_NO_USER_STACK;
		return false;
	}
	read_user_registers(task, user);
	/* Threads that the kernel starts within a process, as io_uring does, never leave it. */
	if (!SAVED_PC(user)) {
		sample->end = STACK_COMPLETE;
		return false;
	}
	set_out(walk, task, innermost_frame(user), true);
	if (mode_of(user) != MODE_USER_32)
		return true;
	record_frame(sample, walk->cursor.pc);
	sample->mappings_as_of = sample->header.time;
	sample->end = STACK_32_BIT;
	return false;
}

/* Returns whether user space must go on from where it has stopped. */
static __always_inline bool walk_until_stuck(struct walk *walk, bool with_tables)
{
	if (!with_tables)
		return true;
	walk_user_stack(walk);
	return walk->sample.end == STACK_UNKNOWN_CODE || walk->sample.end == STACK_UNSUPPORTED_RULE;
}

static __always_inline void hand_over_rest(struct walk *walk, struct task_struct *task)
{
	struct sample_record *sample = &walk->sample;
	saved_registers *user = &walk->user;

	read_user_registers(task, user);
	/* Starting over is cheap here, and gives user space every register to work with. */
	if (!sample->user_frames || walk->cursor.sp - SAVED_SP(user) < RESTART_DISTANCE) {
		sample->user_frames = 0;
		walk->cursor = walk->innermost;
	}
	hand_over(sample, task, user, &walk->cursor, &walk->returns);
}

static __always_inline void reset_walk(struct walk *walk, const struct task_struct *task)
{
	walk->generation = 0;
	walk->sample.kernel_frames = walk->sample.user_frames = walk->sample.python_frames = 0;
	walk->sample.state = task->flags & PF_EXITING ? SAMPLE_EXITING : 0;
}

/* The first steps of every stack. NULL only to the verifier. */
static __always_inline struct walk *begin_walk(enum walk_slot slot, enum record_kind kind,
					       struct task_struct *task, __u32 pid)
{
	__u32 key = slot;
	struct walk *walk = bpf_map_lookup_elem(&walks, &key);

	if (!walk)
		return NULL;
	fill_header(&walk->sample.header, kind, task, pid);
	reset_walk(walk, task);
	return walk;
}

static __always_inline __u64 count_frames(const struct sample_record *sample)
{
	return (__u64)sample->kernel_frames + sample->user_frames + sample->python_frames;
}

/* Of the part that is in use. */
static __always_inline __u64 sample_size(const struct sample_record *sample)
{
	__u64 size = offsetof(struct sample_record, frames) + count_frames(sample) * sizeof(__u64);

	barrier_var(size);
	return size < sizeof(*sample) ? size : sizeof(*sample);
}
