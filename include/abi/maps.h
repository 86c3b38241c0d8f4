/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What user space and BPF share through maps. */
#pragma once

#include <linux/types.h>

#define MAX_TARGETS 16384

/* A process that is being profiled, by PID. */
enum target_state {
	TARGET_RUNNING,
	TARGET_BEFORE_EXEC, /* a command that we started, still running our own code */
	TARGET_EXITED,	    /* it may run for a while yet, so user space removes it later */
};

#define MAX_TABLE_SLABS 256
#define NO_TABLE 0xffffffff

/* Code that BPF can unwind. */
struct code_range {
	__u64 start;
	__u32 size;
	__u32 table_address;  /* of `start` */
	__u32 slab;	      /* which holds the table; NO_TABLE to follow frame pointers */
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
	__u64 untracked_processes;
};

/* Constant once loaded, so that the verifier drops the code that a run does not need. */
struct settings {
	__u64 period_ns; /* the time between samples */
	__u64 ring_size;
	__u32 pid_namespace;   /* its inode; 0 for the initial one */
	__u32 measure_weights; /* samples are not evenly spaced in time: see bpf/weight.h */
};
