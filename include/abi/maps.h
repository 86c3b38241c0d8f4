/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What user space and BPF share through maps. */
#pragma once

#include "abi/records.h"

#define MAX_TARGETS 16384
#define MAX_TARGET_CGROUPS 1024
#define MAX_WAITING_THREADS 65536
#define MAX_PROBED_THREADS 65536
#define MAX_PROBE_DRAFTS                                                         \
	8192 /* one for each CPU, and for each thread that is held up in a probe \
	      */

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

struct wait_state {
	__u64 since; /* the start of the phase */
	__u64 stack;
	__u64 labels, sent_labels;
	__u64 run_queue, throttled_before; /* see bpf/sources/waits/throttling.h */
	__u64 run_before, queued_before;   /* see bpf/sources/unseen_switch.h */
	__u64 copies_paid_until;
	__u64 described_at; /* by the sweep of that time; 0 if none has, since it last ran */
	/* With a DEFERRED_STACK, the waits that are kept are sent once the thread runs. */
	__u64 block_start, block_end, queue_end; /* an end is 0 if there is nothing to send */
	__u32 phase;				 /* enum wait_phase */
	/* The wait is sent if it lasts for keep_from_ns, which is drawn from 0 to the threshold. */
	__u32 threshold_ns, keep_from_ns;
	struct waker waker;
};

/* User space sets these. */
struct wait_control {
	__u32 is_recording;
	__u32 threshold_ns; /* shorter waits are sampled in proportion to their length */
	__u64 defers_stacks;
	__u64 sweep_time;
	__u64 shortest_swept_ns;
};

struct busy_total {
	__u64 samples, ns;
};

/* For each CPU: see bpf/sources/cpu/weight.h. */
struct busy_clock {
	__u64 claimed_at;
	__u64 idle_ns;	  /* since then */
	__u64 idle_since; /* 0 while it is busy */
	struct busy_total total;
};

struct drop_counts {
	__u64 ring_full;
	__u64 held_up; /* hits of probes that found no scratch space */
	__u64 untracked_processes;
	__u64 unfollowed_processes; /* without their thread_sources */
	__u64 untracked_threads;
	__u64 untracked_blocks;
};

/* Constant once loaded, so that the verifier drops the code that a run does not need. */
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
	__u32 probe_benches;
	__u32 probes_sleep, probes_count, probes_time_cpu;
	__u32 can_disable_preemption;
	__u32 follows_heap;
	__u32 waits_only_in_runs; /* of coroutines */
};
