#include "collect/target_map.h"

#include <bpf/bpf.h>

static int map_of(const struct programs *programs)
{
	return programs_fd(programs, "targets");
}

int target_state_of(const struct programs *programs, u32 pid)
{
	u32 state;

	if (programs_options(programs)->scope == SCOPE_HOST)
		return pid ? TARGET_RUNNING : NOT_A_TARGET;
	return bpf_map_lookup_elem(map_of(programs), &pid, &state) ? NOT_A_TARGET : (int)state;
}

bool set_target_state(struct programs *programs, u32 pid, enum target_state state,
		      struct error *error)
{
	u32 value = state;

	return !bpf_map_update_elem(map_of(programs), &pid, &value, BPF_ANY) ||
	       error_errno(error, "cannot add process %u to the targets", pid);
}

void remove_target(struct programs *programs, u32 pid)
{
	bpf_map_delete_elem(map_of(programs), &pid);
}

void list_targets(const struct programs *programs, struct id_list *pids)
{
	u32 pid = 0;

	if (programs_options(programs)->scope == SCOPE_HOST) {
		procfs_processes(pids);
		return;
	}
	/* The walk starts over if its key is removed meanwhile, so bound it. */
	for (int i = 0;
	     i < 2 * MAX_TARGETS && !bpf_map_get_next_key(map_of(programs), i ? &pid : NULL, &pid);
	     i++)
		if (target_state_of(programs, pid) == TARGET_RUNNING)
			vec_push(pids, pid);
}
