/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Which processes are profiled. Every program asks this before it looks at a task. */
#pragma once

#include "abi/thread_sources.h"
#include "capture/backups.h"
#include "capture/ring.h"

#define MAX_NAMESPACE_DEPTH 32
#define MAX_CGROUP_DEPTH 32

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_TARGETS);
	__type(key, __u32);
	__type(value, __u32); /* enum target_state */
} targets SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u64); /* the ID, in the run's hierarchy */
	__type(value, __u8);
} target_cgroups SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_TARGETS);
	__type(key, __u32);
	__type(value, struct thread_sources);
} thread_sources SEC(".maps");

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

static __always_inline void fill_header(struct record_header *header, __u16 kind,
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
	shared.code_changed_at[pid % CHANGE_SLOTS] = bpf_ktime_get_ns();
}

static __always_inline bool is_target(__u32 pid)
{
	return settings.scope == SCOPE_HOST ? pid != 0
					    : bpf_map_lookup_elem(&targets, &pid) != NULL;
}

/* Whether its time counts yet. */
static __always_inline bool is_profiled(__u32 pid)
{
	if (settings.scope == SCOPE_HOST)
		return pid;

	const __u32 *state = bpf_map_lookup_elem(&targets, &pid);

	return state && *state != TARGET_BEFORE_EXEC;
}

static __always_inline bool add_target(__u32 pid, const __u32 *state)
{
	note_new_code(pid);
	if (!bpf_map_update_elem(&targets, &pid, state, BPF_ANY))
		return true;
	__sync_fetch_and_add(&shared.drops.untracked_processes, 1);
	return false;
}

static __always_inline void send_notice(enum record_kind kind, struct task_struct *task, __u32 pid)
{
	struct record_header record;

	fill_header(&record, kind, task, pid);
	if (kind == RECORD_PROCESS_EXIT)
		send_record(&record, sizeof(record));
	else
		send_at_once(&record);
}

/* The verifier takes only a number for `address`, as BPF_CORE_READ gives, and no pointer. */
VERIFIED_ONCE int is_in_target_cgroup(__u64 address)
{
	struct cgroup *cgroup = (struct cgroup *)address;

	for (int depth = 0; cgroup && depth < MAX_CGROUP_DEPTH; depth++) {
		__u64 id = BPF_CORE_READ(cgroup, kn, id);

		if (bpf_map_lookup_elem(&target_cgroups, &id))
			return 1;
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	}
	return 0;
}

static __always_inline void inherit_thread_sources(__u32 parent_pid, __u32 pid)
{
	const struct thread_sources *sources = bpf_map_lookup_elem(&thread_sources, &parent_pid);

	if (sources && bpf_map_update_elem(&thread_sources, &pid, sources, BPF_ANY))
		__sync_fetch_and_add(&shared.drops.unfollowed_processes, 1);
	if (!sources && bpf_map_lookup_elem(&thread_sources, &pid))
		bpf_map_delete_elem(&thread_sources, &pid);
}

/*
 * A child is a target if its parent is, unless clone3() has put it in another cgroup. Unlike
 * sched_process_fork, this comes with preemption off, and so is never skipped.
 */
SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(follow_fork, struct task_struct *child)
{
	if (child->pid != child->tgid)
		return 0;

	struct task_struct *parent = bpf_get_current_task_btf();
	__u32 parent_pid = process_id(parent), pid = process_id(child);
	const __u32 *parent_state = bpf_map_lookup_elem(&targets, &parent_pid);
	__u32 state =
		parent_state && *parent_state != TARGET_JOINING ? TARGET_RUNNING : TARGET_JOINING;
	struct cgroup *cgroup = BPF_CORE_READ(child, cgroups, dfl_cgrp);
	bool is_wanted = settings.scope == SCOPE_CGROUPS && !settings.hierarchy
				 ? pid && is_in_target_cgroup((__u64)cgroup)
				 : is_target(parent_pid);

	if (!is_wanted) {
		/* A stranger may be given the PID of a target that has just ended. */
		bpf_map_delete_elem(&targets, &pid);
		if (parent_state)
			send_notice(RECORD_PROCESS_EXIT, child, pid);
		return 0;
	}
	inherit_thread_sources(parent_pid, pid);
	if (settings.scope == SCOPE_HOST)
		note_new_code(pid);
	else if (!add_target(pid, &state))
		return 0;
	if (settings.scope != SCOPE_HOST && state == TARGET_JOINING)
		send_notice(RECORD_JOINED, child, pid);
	else if (cgroup != BPF_CORE_READ(parent, cgroups, dfl_cgrp))
		send_notice(RECORD_MOVED, child, pid);
	return 0;
}

static __always_inline bool has_gained_rights(struct task_struct *task)
{
	const struct cred *cred = BPF_CORE_READ(task, cred);
	__u64 capabilities = 0;

	bpf_core_read(&capabilities, sizeof(capabilities), &cred->cap_permitted);
	return (capabilities && BPF_CORE_READ(cred, euid.val)) ||
	       BPF_CORE_READ(cred, euid.val) != BPF_CORE_READ(cred, uid.val) ||
	       BPF_CORE_READ(cred, egid.val) != BPF_CORE_READ(cred, gid.val);
}

static __always_inline int take_exec(struct task_struct *task, bool is_backup)
{
	if (!claim_event(task, task->self_exec_id, is_backup))
		return 0;

	__u32 pid = process_id(task);
	__u32 *state = bpf_map_lookup_elem(&targets, &pid);

	if (is_target(pid))
		note_new_code(pid);
	if (state && *state == TARGET_BEFORE_EXEC)
		*state = TARGET_RUNNING;
	/* The kernel has taken its perf events away, and its children would have none either. */
	if (state && settings.scope != SCOPE_HOST && has_gained_rights(task)) {
		*state = TARGET_JOINING;
		send_notice(RECORD_JOINED, task, pid);
	}
	return 0;
}

WITH_BACKUPS(exec)

static __always_inline int take_exit(struct task_struct *task, bool is_backup)
{
	if (!claim_event(task, ~task->self_exec_id, is_backup) || task->signal->live.counter)
		return 0;

	__u32 pid = process_id(task);
	__u32 *state = bpf_map_lookup_elem(&targets, &pid);

	if (!is_target(pid) || (state && *state == TARGET_EXITED))
		return 0;
	if (state)
		*state = TARGET_EXITED;
	send_notice(RECORD_PROCESS_EXIT, task, pid);
	return 0;
}

WITH_BACKUPS(exit)
