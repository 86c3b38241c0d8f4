/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What is kept for a thread from one hit of a probe to the next. Task storage would not do: while
 * a thread is preempted in its helper, older kernels fail that helper for all others on the CPU.
 */
#pragma once

#include "common.h"

/* The outermost call of an allocator that it is in. */
struct allocator_call {
	__u64 level; /* 0 if there is none */
	__u64 size, result;
	__u64 window;
	__u32 site;
	__u32 moves_block;
};

/* The kernel's own CPU times move only at a tick, so its time off the CPU is counted here. */
struct thread_clock {
	__u64 left_at, run_before;
	__u64 off_cpu_ns;
};

struct probed_thread {
	struct allocator_call call;
	struct thread_clock clock;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_PROBED_THREADS);
	__type(key, __u64); /* its task_struct */
	__type(value, struct probed_thread);
} probed_threads SEC(".maps");

__u8 blank_thread[sizeof(struct probed_thread)] = {};

static __always_inline struct probed_thread *find_probed_thread(struct task_struct *task)
{
	return bpf_map_lookup_elem(&probed_threads, &task);
}

/* Adds it if it is new. NULL if there is no room. */
static __always_inline struct probed_thread *probed_thread_of(struct task_struct *task)
{
	struct probed_thread *thread = find_probed_thread(task);

	if (thread)
		return thread;
	bpf_map_update_elem(&probed_threads, &task, blank_thread, BPF_NOEXIST);
	return find_probed_thread(task);
}

SEC("tp_btf/sched_process_free")
int BPF_PROG(forget_probed_thread, struct task_struct *task)
{
	if (find_probed_thread(task))
		bpf_map_delete_elem(&probed_threads, &task);
	return 0;
}
