#include "collect/target_map.h"

#include <bpf/bpf.h>

int target_state_of(const struct programs *programs, u32 pid)
{
	int state = NOT_A_TARGET;

	if (programs_options(programs)->scope == SCOPE_HOST)
		return pid ? TARGET_RUNNING : NOT_A_TARGET;
	bpf_map_lookup_elem(programs_fd(programs, "targets"), &pid, &state);
	return state;
}

bool set_target_state(struct programs *programs, u32 pid, enum target_state state,
		      struct error *error)
{
	return !bpf_map_update_elem(programs_fd(programs, "targets"), &pid, &(u32){state},
				    BPF_ANY) ||
	       error_errno(error, "cannot add process %u to the targets", pid);
}

void remove_target(struct programs *programs, u32 pid)
{
	bpf_map_delete_elem(programs_fd(programs, "targets"), &pid);
}

void list_targets(const struct programs *programs, struct id_list *pids)
{
	int map = programs_fd(programs, "targets");
	u32 pid = 0;

	if (programs_options(programs)->scope == SCOPE_HOST) {
		procfs_processes(pids);
		return;
	}
	/* The walk starts over if its key is removed meanwhile, so bound it. */
	for (int i = 0; i < 2 * MAX_TARGETS && !bpf_map_get_next_key(map, i ? &pid : NULL, &pid);
	     i++)
		if (target_state_of(programs, pid) == TARGET_RUNNING)
			vec_push(pids, pid);
}
