// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* CPU samples. One of the two programs runs on a perf event of each CPU. */
#include "handover.h"
#include "targets.h"
#include "unwind.h"
#include "weight.h"

#define USER32_CODE_SEGMENT 0x23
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
	if (context->regs.cs & 3)
		return;

	long size = bpf_get_stack(context, sample->frames, MAX_KERNEL_FRAMES * sizeof(__u64), 0);

	if (size > 0)
		sample->kernel_frames = (__u64)size / sizeof(__u64);
	if (sample->kernel_frames == MAX_KERNEL_FRAMES)
		sample->state |= SAMPLE_KERNEL_CUT;
}

static __always_inline struct unwind_cursor innermost_frame(const struct pt_regs *user)
{
	/* In a system call, rip is already past the instruction, and maybe past the function. */
	bool in_system_call = (long)user->orig_rax >= 0 && user->rcx == user->rip;

	return (struct unwind_cursor){user->rip - in_system_call, user->rsp, user->rbp, user->r14};
}

static __always_inline void add_user_frames(struct walk *walk, struct task_struct *task,
					    bool with_tables)
{
	struct sample_record *sample = &walk->sample;
	struct pt_regs user;

	/* During exec the registers are the old program's, and the memory is the new one's. */
	if (!task->mm || !task->mm->start_code ||
	    bpf_probe_read_kernel(&user, sizeof(user), (void *)bpf_task_pt_regs(task))) {
		sample->end = STACK_NO_USER_STACK;
		return;
	}
	/* Threads that the kernel starts within a process, as io_uring does, never leave it. */
	if (!user.rip) {
		sample->end = STACK_COMPLETE;
		return;
	}
	walk->cursor = innermost_frame(&user);
	if ((__u16)user.cs == USER32_CODE_SEGMENT) {
		sample->frames[sample->kernel_frames & MAX_KERNEL_FRAMES] = walk->cursor.pc;
		sample->user_frames = 1;
		sample->mappings_as_of = sample->header.time;
		sample->end = STACK_32_BIT;
		return;
	}
	if (with_tables) {
		walk_user_stack(walk);
		if (sample->end != STACK_UNKNOWN_CODE && sample->end != STACK_UNSUPPORTED_RULE)
			return;
		/* Starting over is cheap here, and gives user space every register to work with. */
		if (walk->cursor.sp - user.rsp < RESTART_DISTANCE) {
			sample->user_frames = 0;
			walk->cursor = innermost_frame(&user);
		}
	}
	hand_over(sample, task, &user, &walk->cursor);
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
	add_kernel_frames(context, sample);
	add_user_frames(walk, task, with_tables);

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
