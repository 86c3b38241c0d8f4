/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What user space and BPF share through maps. */
#pragma once

#include "abi/probes.h"

#define MAX_TARGETS 16384
#define MAX_TARGET_CGROUPS 1024

enum target_scope {
	SCOPE_PROCESSES, /* those in the map of targets, and their children */
	SCOPE_CGROUPS,	 /* the same, and processes join and leave the map with their cgroup */
	SCOPE_HOST,	 /* all that have a PID in our namespace; the map stays empty */
};

/* A process that is being profiled, by PID. */
enum target_state {
	TARGET_RUNNING,
	TARGET_BEFORE_EXEC, /* a command that we started, still running our own code */
	TARGET_EXITED,	    /* it may run for a while yet, so user space removes it later */
	TARGET_JOINING,	    /* user space is not watching its mappings yet */
};

#define MAX_TABLE_SLABS 256

/* What steps from a frame in a range of code to its caller. */
enum range_unwinder {
	UNWIND_BY_TABLE,
	UNWIND_BY_FRAME_POINTER, /* in generated code, which may not keep one */
};

/* Code that BPF can unwind. */
struct code_range {
	__u64 start;
	__u32 size;
	__u32 table_address;  /* of `start` */
	__u16 unwinder;	      /* enum range_unwinder */
	__u16 slab;	      /* which holds the table */
	__u32 table_position; /* of the table's first word in that slab */
};

/* As many as fit in the kernel's largest allocation for a hash element. */
#define MAX_CODE_RANGES 160

/* The code of one process, by PID. User space replaces the whole list when it learns more. */
struct code_list {
	__u32 pid;
	__u32 generation; /* unique among all lists, and never 0 */
	__u64 as_of;	  /* it reflects every mapping made up to this time */
	__u64 count;
	struct code_range ranges[MAX_CODE_RANGES]; /* sorted */
};

/*
 * When a process last mapped a file or changed its program, by PID modulo this. A list that is
 * older is not used. Processes that share a slot only cause each other some extra handovers.
 */
#define CHANGE_SLOTS 4096

struct drop_counts {
	__u64 ring_full;
	__u64 held_up; /* hits of probes that found no scratch space */
	__u64 untracked_processes;
	__u64 unfollowed_processes; /* without their thread_sources */
	__u64 by_cause[32]; /* the features' own, by the number that recordings have for the loss */
};

/* The variables that the core of BPF shares with user space. */
struct shared_variables {
	struct probe_control probe_control;
	struct drop_counts drops;
	/* Whatever is sent only once is marked with this. User space moves it on when it drops any.
	 */
	__u64 sending_epoch;
	/* User space moves it on once no list of code refers to a table, before it reuses the
	 * memory. */
	__u64 table_evictions;
	/* Moves on whenever a CPU is going on or off line, which ends its perf events. */
	__u64 cpu_changes;
	__u64 code_changed_at[CHANGE_SLOTS];
};

/*
 * Constant once loaded, so that the verifier drops the code that a run does not need. A feature's
 * own are constants beside its programs.
 */
struct settings {
	__u64 period_ns; /* the time between samples */
	__u64 ring_size;
	__u32 pid_namespace;	/* its inode; 0 for the initial one */
	__u32 measure_weights;	/* samples are not evenly spaced in time: see
				   bpf/sources/cpu/weight.h */
	__u32 has_sample_rings; /* see bpf/capture/ring.h */
	__u32 scope;		/* enum target_scope */
	int hierarchy;		/* of the target cgroups; 0 for version 2 */
	__u32 page_size;
	__u32 unwinds_in_bpf;
	__u32 probe_scratch_count;
	__u32 probes_sleep, probes_take_stacks;
	__u32 can_disable_preemption;
};
