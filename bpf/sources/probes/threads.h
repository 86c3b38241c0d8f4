/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What is kept for a thread from one hit of a probe to the next. Task storage would not do: while
 * a thread is preempted in its helper, older kernels fail that helper for all others on the CPU.
 */
#pragma once

#include "common.h"

/* Declares such a map, and the program that forgets the threads which have ended. */
#define THREAD_STATES(name, state_type, forgetting_program)        \
	struct {                                                   \
		__uint(type, BPF_MAP_TYPE_HASH);                   \
		__uint(map_flags, BPF_F_NO_PREALLOC);              \
		__uint(max_entries, 1);                            \
		__type(key, __u64); /* its task_struct */          \
		__type(value, state_type);                         \
	} name SEC(".maps");                                       \
                                                                   \
	SEC("tp_btf/sched_process_free")                           \
	int BPF_PROG(forgetting_program, struct task_struct *task) \
	{                                                          \
		if (find_thread_state(&name, task))                \
			bpf_map_delete_elem(&name, &task);         \
		return 0;                                          \
	}                                                          \
	_Static_assert(sizeof(state_type) <= sizeof(blank_thread_state), "it must fit")

__u8 blank_thread_state[64] = {};

static __always_inline void *find_thread_state(void *states, struct task_struct *task)
{
	return bpf_map_lookup_elem(states, &task);
}

/* Adds it, zeroed, if it is new. NULL if there is no room. */
static __always_inline void *thread_state_of(void *states, struct task_struct *task)
{
	void *state = find_thread_state(states, task);

	if (state)
		return state;
	bpf_map_update_elem(states, &task, blank_thread_state, BPF_NOEXIST);
	return find_thread_state(states, task);
}
