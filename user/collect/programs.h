/* The BPF programs and their maps. They live in our descriptors alone, so they die with us. */
#pragma once

#include "abi/maps.h"
#include "base/error.h"
#include "os/procfs.h"

enum unwinder_choice {
	UNWINDER_AUTO, /* in BPF if the kernel takes that program */
	UNWINDER_BPF,
	UNWINDER_USER,
};

struct program_options {
	u64 period_ns;
	size_t busy_cpus; /* how many the targets are expected to fill, at most */
	bool measure_weights;
	enum unwinder_choice unwinder;
};

struct programs;

/* Loads them, and attaches those that follow processes. */
struct programs *programs_create(const struct program_options *options, struct error *error);
void programs_destroy(struct programs *programs);

bool programs_unwind_in_bpf(const struct programs *programs);
struct drop_counts programs_drops(const struct programs *programs);

struct program_descriptors {
	int sampler; /* the program to run on each perf event */
	int ring, code_lists, table_slabs;
};

struct program_descriptors programs_descriptors(const struct programs *programs);

bool programs_add_target(struct programs *programs, u32 pid, enum target_state state,
			 struct error *error);
bool programs_is_target(const struct programs *programs, u32 pid);
/* Appends the targets that have not exited. */
void programs_list_targets(const struct programs *programs, struct id_list *pids);
/* Forgets a process that has exited, unless a new target has its PID by now. */
void programs_forget_target(struct programs *programs, u32 pid);

/* See CHANGE_SLOTS. Any thread may call these. */
void programs_note_code_change(struct programs *programs, u32 pid, u64 time);
u64 programs_code_changed_at(const struct programs *programs, u32 pid);
