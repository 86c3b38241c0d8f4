/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Follows processes from one cgroup to another. */
#pragma once

#include "capture/targets.h"

SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(follow_move, struct cgroup *cgroup, const char *path, struct task_struct *task)
{
	__u32 pid = process_id(task), joining = TARGET_JOINING;
	bool was_target = is_target(pid);

	if (task->pid != task->tgid || !pid)
		return 0;
	if (settings.scope == SCOPE_CGROUPS && cgroup->root->hierarchy_id == settings.hierarchy) {
		if (!is_in_target_cgroup((__u64)BPF_CORE_READ(cgroup, self.cgroup))) {
			if (!bpf_map_delete_elem(&targets, &pid))
				send_notice(RECORD_PROCESS_EXIT, task, pid);
			return 0;
		}
		if (!was_target && add_target(pid, &joining))
			send_notice(RECORD_JOINED, task, pid);
	}
	if (was_target)
		send_notice(RECORD_MOVED, task, pid);
	return 0;
}

/* It may be a target's, made anew. Only user space can tell, so this says nothing about it. */
SEC("tp_btf/cgroup_mkdir")
int BPF_PROG(follow_new_cgroup, struct cgroup *cgroup)
{
	struct record_header record = {.kind = RECORD_NEW_CGROUP};

	if (cgroup->root->hierarchy_id == settings.hierarchy)
		send_at_once(&record);
	return 0;
}
