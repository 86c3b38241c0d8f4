/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Which processes are profiled. Every program asks this before it looks at a task. */
#pragma once

#include "output.h"

#define MAX_NAMESPACE_DEPTH 32

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_TARGETS);
	__type(key, __u32);
	__type(value, __u32); /* enum target_state */
} targets SEC(".maps");

__u64 code_changed_at[CHANGE_SLOTS] = {};

/* The number that a struct pid has in profbpf's namespace, or 0. */
VERIFIED_ONCE int number_in_namespace(__u64 pid_address)
{
	struct pid *pid = (struct pid *)pid_address;
	__u64 numbers = pid_address + bpf_core_field_offset(pid->numbers);
	__u32 depth = BPF_CORE_READ(pid, level);

	for (__u64 level = 0; level <= MAX_NAMESPACE_DEPTH && level <= depth; level++) {
		struct upid *number = (void *)(numbers + level * bpf_core_type_size(struct upid));

		if (BPF_CORE_READ(number, ns, ns.inum) == settings.pid_namespace)
			return BPF_CORE_READ(number, nr);
	}
	return 0;
}

static __always_inline __u32 process_id(struct task_struct *task)
{
	if (!settings.pid_namespace)
		return task->tgid;
	return number_in_namespace((__u64)BPF_CORE_READ(task, group_leader, thread_pid));
}

static __always_inline __u32 thread_id(struct task_struct *task)
{
	if (!settings.pid_namespace)
		return task->pid;
	return number_in_namespace((__u64)BPF_CORE_READ(task, thread_pid));
}

static __always_inline void fill_header(struct record_header *header, enum record_kind kind,
					struct task_struct *task, __u32 pid)
{
	header->time = bpf_ktime_get_ns();
	header->kind = kind;
	header->cpu = bpf_get_smp_processor_id();
	header->pid = pid;
	header->tid = thread_id(task);
}

static __always_inline void note_new_code(__u32 pid)
{
	code_changed_at[pid % CHANGE_SLOTS] = bpf_ktime_get_ns();
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(follow_fork, struct task_struct *parent, struct task_struct *child)
{
	__u32 running = TARGET_RUNNING;

	if (child->pid != child->tgid)
		return 0;

	__u32 parent_pid = process_id(parent), pid = process_id(child);

	if (!bpf_map_lookup_elem(&targets, &parent_pid)) {
		/* A stranger may be given the PID of a target that has just ended. */
		bpf_map_delete_elem(&targets, &pid);
		return 0;
	}
	note_new_code(pid);
	if (bpf_map_update_elem(&targets, &pid, &running, BPF_ANY))
		__sync_fetch_and_add(&drops.untracked_processes, 1);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(follow_exec, struct task_struct *task)
{
	__u32 pid = process_id(task);
	__u32 *state = bpf_map_lookup_elem(&targets, &pid);

	if (state) {
		note_new_code(pid);
		*state = TARGET_RUNNING;
	}
	return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(follow_exit, struct task_struct *task)
{
	struct record_header record;

	if (task->signal->live.counter)
		return 0;

	__u32 pid = process_id(task);
	__u32 *state = bpf_map_lookup_elem(&targets, &pid);

	if (!state || *state == TARGET_EXITED)
		return 0;
	*state = TARGET_EXITED;
	fill_header(&record, RECORD_PROCESS_EXIT, task, pid);
	send_record(&record, sizeof(record));
	return 0;
}
