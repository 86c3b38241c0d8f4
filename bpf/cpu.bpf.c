// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* CPU samples. One of the two programs runs on a perf event of each CPU. */
#include "handover.h"
#include "targets.h"
#include "unwind.h"
#include "weight.h"

#define USER32_CODE_SEGMENT 0x23
#define USER64_CODE_SEGMENT 0x33
#define PRIVILEGE_LEVEL_MASK 3
#define RESTART_DISTANCE 32768

/* Perf event programs neither nest nor sleep, so a CPU's scratch space has one user at a time. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct walk);
} walks SEC(".maps");

static __always_inline void add_kernel_frames(struct bpf_perf_event_data *context,
					      struct sample_record *sample)
{
	long size = bpf_get_stack(context, sample->frames, MAX_KERNEL_FRAMES * sizeof(__u64), 0);

	if (size > 0)
		sample->kernel_frames = (__u64)size / sizeof(__u64);
	if (sample->kernel_frames == MAX_KERNEL_FRAMES)
		sample->state |= SAMPLE_KERNEL_CUT;
}

/* As they were when the thread last entered the kernel, be it for this sample. */
static __always_inline void read_user_registers(struct task_struct *task, struct pt_regs *user)
{
	bpf_probe_read_kernel(user, sizeof(*user), (void *)bpf_task_pt_regs(task));
}

static __always_inline struct unwind_cursor innermost_frame(const struct pt_regs *user)
{
	/* In a system call, rip is already past the instruction, and maybe past the function. */
	bool in_system_call = (long)user->orig_rax >= 0 && user->rcx == user->rip;

	return (struct unwind_cursor){user->rip - in_system_call, user->rsp, user->rbp, user->r14};
}

/* Sets the cursor and returns true, or finishes the sample if there is nothing to unwind. */
static __always_inline bool find_user_frame(struct walk *walk, struct task_struct *task)
{
	struct sample_record *sample = &walk->sample;
	struct pt_regs user;

	/* During exec the registers are the old program's, and the memory is the new one's. */
	if (!task->mm || !task->mm->start_code) {
		sample->end = STACK_NO_USER_STACK;
		return false;
	}
	read_user_registers(task, &user);
	/* Threads that the kernel starts within a process, as io_uring does, never leave it. */
	if (!user.rip) {
		sample->end = STACK_COMPLETE;
		return false;
	}
	walk->cursor = innermost_frame(&user);
	if ((__u16)user.cs != USER32_CODE_SEGMENT)
		return true;
	record_frame(sample, walk->cursor.pc);
	sample->mappings_as_of = sample->header.time;
	sample->end = STACK_32_BIT;
	return false;
}

static __always_inline void add_user_frames(struct walk *walk, struct task_struct *task,
					    bool with_tables)
{
	struct sample_record *sample = &walk->sample;
	struct pt_regs user;

	if (with_tables) {
		walk_user_stack(walk);
		if (sample->end != STACK_UNKNOWN_CODE && sample->end != STACK_UNSUPPORTED_RULE)
			return;
	}
	read_user_registers(task, &user);
	/* Starting over is cheap here, and gives user space every register to work with. */
	if (!sample->user_frames || walk->cursor.sp - user.rsp < RESTART_DISTANCE) {
		sample->user_frames = 0;
		walk->cursor = innermost_frame(&user);
	}
	hand_over(sample, task, &user, &walk->cursor);
}

static __always_inline void add_frames(struct bpf_perf_event_data *context, struct walk *walk,
				       struct task_struct *task, bool with_tables)
{
	const struct pt_regs *interrupted = &context->regs;
	__u64 segment = interrupted->cs;

	barrier_var(segment); /* the verifier allows only whole registers to be read */
	if ((__u16)segment == USER64_CODE_SEGMENT) {
		walk->cursor = (struct unwind_cursor){interrupted->rip, interrupted->rsp,
						      interrupted->rbp, interrupted->r14};
	} else {
		if (!(segment & PRIVILEGE_LEVEL_MASK))
			add_kernel_frames(context, &walk->sample);
		if (!find_user_frame(walk, task))
			return;
	}
	add_user_frames(walk, task, with_tables);
}

static __always_inline int take_sample(struct bpf_perf_event_data *context, bool with_tables)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 weight = claim_weight(task);
	__u32 zero = 0, pid = process_id(task);
	const __u32 *state = bpf_map_lookup_elem(&targets, &pid);

	if (!state || *state == TARGET_BEFORE_EXEC)
		return 0;

	struct walk *walk = bpf_map_lookup_elem(&walks, &zero);

	if (!walk)
		return 0;

	struct sample_record *sample = &walk->sample;

	fill_header(&sample->header, RECORD_SAMPLE, task, pid);
	sample->weight_ns = weight;
	sample->kernel_frames = sample->user_frames = 0;
	sample->state = task->flags & PF_EXITING ? SAMPLE_EXITING : 0;
	add_frames(context, walk, task, with_tables);

	__u64 size = offsetof(struct sample_record, frames) +
		     ((__u64)sample->kernel_frames + sample->user_frames) * sizeof(__u64);

	barrier_var(size);
	if (size <= sizeof(*sample))
		send_record(&sample->header, size);
	return 0;
}

SEC("perf_event")
int sample_unwinding(struct bpf_perf_event_data *context)
{
	return take_sample(context, true);
}

/* For kernels that refuse the other: it needs neither bpf_loop nor maps that allocate. */
SEC("perf_event")
int sample_copying(struct bpf_perf_event_data *context)
{
	return take_sample(context, false);
}
