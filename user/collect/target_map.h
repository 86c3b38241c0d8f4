/* The processes that BPF profiles. Any thread may call these, and BPF changes the map too. */
#pragma once

#include "collect/programs.h"

#define NOT_A_TARGET (-1)

/* An enum target_state, or NOT_A_TARGET. */
int target_state_of(const struct programs *programs, u32 pid);
bool set_target_state(struct programs *programs, u32 pid, enum target_state state,
		      struct error *error);
void remove_target(struct programs *programs, u32 pid);
/* Appends the targets that are running. */
void list_targets(const struct programs *programs, struct id_list *pids);
