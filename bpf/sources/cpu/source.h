/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* CPU samples, from the perf events of each CPU, on which one of the two programs runs. */
#pragma once

#include "capture/labels.h"
#include "capture/stack.h"
#include "sources/cpu/weight.h"

PER_CPU_SCRATCH(sample_walks, struct walk, 1);
PER_CPU_SCRATCH(sample_labels, struct label_reader, 1);
TAIL_CALLED_UNWINDERS(sample_unwinding, sample_walks, 0);

/* Returns whether the thread runs code of its own, and so can have labels. */
static __always_inline bool add_frames(struct bpf_perf_event_data *context, struct walk *walk,
				       struct task_struct *task, bool with_tables)
{
	const saved_registers *interrupted = (const saved_registers *)&context->regs;
	enum processor_mode mode = mode_of(interrupted);

	if (mode == MODE_USER) {
		start_at(walk, task, cursor_of(interrupted), false);
	} else {
		if (mode == MODE_KERNEL)
			add_kernel_frames(context, &walk->sample);
		if (mode == MODE_KERNEL && is_moving_user_registers(interrupted, task)) {
			walk->sample.end = STACK_NO_USER_STACK;
			return false;
		}
		if (!start_from_kernel(walk, task))
			return false;
	}

	struct unwinders unwinders = {context, &sample_unwinding_unwinders};

	capture_stack(walk, task, with_tables ? unwinders : LINKED_UNWINDERS, with_tables,
		      MAY_COPY);
	return true;
}

static __always_inline int take_sample(struct bpf_perf_event_data *context, bool with_tables)
{
	if (is_spare_sample())
		return 0;

	struct task_struct *task = bpf_get_current_task_btf();
	__u64 weight = claim_weight(task), interval = claim_interval();
	__u32 pid = process_id(task);
	/* An idle CPU still serves interrupts, which user space tells by the stack. */
	bool may_be_interrupt = settings.scope == SCOPE_HOST && !task->pid;

	if (!may_be_interrupt && !is_profiled(pid))
		return 0;

	struct walk *walk = begin_walk(&sample_walks, 0, RECORD_SAMPLE, task, pid);

	if (!walk)
		return 0;

	bool *is_in_sample = sampling_flag();

	if (is_in_sample)
		*is_in_sample = true;
	walk->sample.weight_ns = weight;
	walk->sample.interval_ns = interval;
	if (!add_frames(context, walk, task, with_tables) ||
	    send_sample_labels(&sample_labels, &walk->sample, task))
		send_record(&walk->sample.header, sample_size(&walk->sample));
	if (is_in_sample)
		*is_in_sample = false;
	return 0;
}

SEC("perf_event")
int sample_unwinding(struct bpf_perf_event_data *context)
{
	return take_sample(context, true);
}

/* For kernels that refuse the other: it needs no bpf_loop, tail call or map that allocates. */
SEC("perf_event")
int sample_copying(struct bpf_perf_event_data *context)
{
	return take_sample(context, false);
}
