/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Takes the current thread's stack, for any kind of event. A source:
 *   1. calls begin_walk(), on scratch space that no other program uses;
 *   2. adds the kernel's frames, if it wants them;
 *   3. finds the innermost user frame, with one of the start_ functions;
 *   4. calls capture_stack() if there is one, with its unwinders (unwinders/table.h);
 *   5. sends the sample, or shares it (shared_stacks.h).
 */
#pragma once

#include "capture/handover.h"
#include "capture/probe_traces.h"
#include "capture/targets.h"
#include "unwinders/native.h"
#include "unwinders/table.h"

#define RESTART_DISTANCE 32768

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

static __always_inline void start_at(struct walk *walk, struct task_struct *task,
				     struct unwind_cursor innermost, bool is_in_kernel)
{
	walk->innermost = innermost;
	see_through_probes(&walk->innermost, &walk->returns, task, is_in_kernel);
	walk->cursor = walk->innermost;
}

/* Sets the cursor and returns true, or finishes the sample if there is nothing to unwind. */
static __always_inline bool start_from_kernel(struct walk *walk, struct task_struct *task)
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
	start_at(walk, task, innermost_frame(user), true);
	if (mode_of(user) != MODE_USER_32)
		return true;
	record_frame(sample, walk->cursor.pc);
	sample->mappings_as_of = sample->header.time;
	sample->end = STACK_32_BIT;
	return false;
}

/* At a uprobe, where the registers are still those of the probed instruction. */
static __always_inline void start_at_probe(struct walk *walk, struct task_struct *task)
{
	read_user_registers(task, &walk->user);
	walk->cursor = walk->innermost = innermost_frame(&walk->user);
	walk->returns.trampoline = 0;
	if (has_pending_returns(task, walk->innermost.sp))
		start_at(walk, task, walk->innermost, false);
}

/* Returns whether user space must go on from where it has stopped. */
static __always_inline bool walk_until_stuck(struct walk *walk, bool with_tables)
{
	if (!with_tables)
		return true;
	walk_user_stack(walk);
	return walk->sample.end == STACK_UNKNOWN_CODE || walk->sample.end == STACK_UNSUPPORTED_RULE;
}

/* Inlined, its variables would lie on the stack beneath the unwinders' frames. */
VERIFIED_ONCE int hand_over_rest(struct walk *walk)
{
	if (!walk)
		return 0;

	struct task_struct *task = bpf_get_current_task_btf();
	struct sample_record *sample = &walk->sample;
	saved_registers *user = &walk->user;

	read_user_registers(task, user);
	/* Starting over is cheap here, and gives user space every register to work with. */
	if (!sample->user_frames || walk->cursor.sp - SAVED_SP(user) < RESTART_DISTANCE) {
		sample->user_frames = 0;
		walk->cursor = walk->innermost;
	}
	hand_over(sample, task, user, &walk->cursor, &walk->returns);
	return 0;
}

static __always_inline void add_runtime_frames(struct walk *walk, struct task_struct *task,
					       struct unwinders unwinders)
{
	const struct thread_sources *sources =
		bpf_map_lookup_elem(&thread_sources, &walk->sample.header.pid);

	for (int i = 0; sources && i < MAX_PROCESS_RUNTIMES && sources->runtimes[i].kind; i++) {
		walk->runtime = sources->runtimes[i];
		walk->owner = owner_of_frames(sources, task);
		unwind_runtime(walk, unwinders);
	}
}

#define MAY_COPY STACK_END_UNKNOWN

/*
 * Adds the user frames, and those of the process's runtimes. Where BPF cannot go on, it sends a
 * copy of the stack for user space to finish, and returns true. A source that cannot afford a copy
 * gives, in place of MAY_COPY, the end that such a stack then has.
 *
 * It is inlined, to leave the unwinders one more level of calls, and so that a program for which
 * `with_tables` is a constant false refers to none of their maps.
 */
static __always_inline bool capture_stack(struct walk *walk, struct task_struct *task,
					  struct unwinders unwinders, bool with_tables,
					  enum stack_end end_without_copy)
{
	struct sample_record *sample = &walk->sample;
	bool is_stuck = walk_until_stuck(walk, with_tables);
	bool copies = is_stuck && end_without_copy == MAY_COPY;

	if (copies) {
		hand_over_rest(walk);
	} else if (is_stuck) {
		sample->end = end_without_copy;
		if (end_without_copy == STACK_RING_FULL && !sample->user_frames) {
			record_frame(sample, walk->innermost.pc);
			sample->mappings_as_of = sample->header.time;
		}
	}
	add_runtime_frames(walk, task, unwinders);
	return copies;
}

/* The caller fills in the header. */
static __always_inline void reset_walk(struct walk *walk, const struct task_struct *task)
{
	walk->generation = 0;
	walk->sample.kernel_frames = walk->sample.user_frames = walk->sample.runtime_words = 0;
	walk->sample.state = task->flags & PF_EXITING ? SAMPLE_EXITING : 0;
}

/* `walks` is a PER_CPU_SCRATCH of them. NULL only to the verifier. */
static __always_inline struct walk *begin_walk(void *walks, __u32 slot, __u16 kind,
					       struct task_struct *task, __u32 pid)
{
	struct walk *walk = bpf_map_lookup_elem(walks, &slot);

	if (!walk)
		return NULL;
	fill_header(&walk->sample.header, kind, task, pid);
	reset_walk(walk, task);
	return walk;
}

/* Of the part that is in use. */
static __always_inline __u64 sample_size(const struct sample_record *sample)
{
	__u64 size =
		offsetof(struct sample_record, frames) + sample_word_count(sample) * sizeof(__u64);

	barrier_var(size);
	size = size < sizeof(*sample) ? size : sizeof(*sample);
	/* Or it may be spilled before the comparison, and Linux 6.1 then loses its bound. */
	barrier_var(size);
	return size;
}
