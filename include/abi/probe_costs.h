/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What BPF tells of the cost of probes, and of how far the targets get beside them. */
#pragma once

#include "abi/probes.h"

#define THREAD_COST_SLOTS 1024
#define HITS_FOR_SITE_SAMPLE 16
#define PROGRESS_RING_SIZE (1 << 20)
#define SNAPSHOT_STACK_WORDS 128
#define SNAPSHOT_WORDS (REGISTER_COUNT + SNAPSHOT_STACK_WORDS)

#define LONGEST_HIT_GAP 100000 /* in ns */

#define SITE_CLASSES 4

/* Between the hits of a thread that kept its CPU, while samples are taken for estimates. */
struct hit_gaps {
	__u64 plain_ns, plain_squares;
	__u64 plain_cost_ns, plain_extra_ns; /* of the hits that began them, as below */
	__u64 sampled_ns, sampled;	     /* those with the timer's interrupt in them */
	__u64 sampled_in_probes;
};

/* For each CPU. */
struct probe_tally {
	__u64 hits;
	__u64 cost_ns;			    /* by calibration */
	__u64 extra_ns;			    /* spent on what calibration does not do */
	__u64 unheard_hits;		    /* see probe_control.is_unheard */
	struct hit_gaps gaps[SITE_CLASSES]; /* by the number of the site that began them */
};

/* `sign` is 1 or -1. A tally has nothing but sums. */
static inline void add_tally(struct probe_tally *sum, const struct probe_tally *tally, int sign)
{
	for (unsigned i = 0; i < sizeof(*sum) / sizeof(__u64); i++)
		((__u64 *)sum)[i] += sign * ((const __u64 *)tally)[i];
}

/* As of its last hit. Threads that share a slot are taken for one, which errs on the safe side. */
struct thread_cost {
	__u64 cost_ns; /* by calibration */
	__u64 ran_ns, queued_ns;
	__u32 preemptions, sleeps;
	__u32 tid; /* the kernel's own */
	__u32 generation;
	__u64 pc, registers; /* the second is a hash */
	struct {
		__u64 began, switches, cost_ns, extra_ns;
		__u32 site, was_sampled_in_probe;
	} gap;
	__u64 sampled_ran_ns; /* as of its last sample */
	__u64 unsampled_hits; /* since then */
};

enum progress_kind {
	IN_OWN_CODE,
	IN_KERNEL_FOR_ITSELF, /* a system call or a page fault */
	IN_PROBE,
};

/* Where a timer found one of the targets' threads. */
struct progress_sample {
	__u64 pc; /* in user space, also while it is in the kernel */
	__u32 pid, tid;
	__u32 kind;
	__u16 hits;	   /* since the thread's last sample */
	__u16 clock_moved; /* the kernel has added to its CPU time since then */
};

/* Which samples are sent as snapshots. */
enum snapshots { NO_SNAPSHOTS, SNAPSHOTS_IN_PROBES, SNAPSHOTS_OF_WORK };

/* A sample with the words in which the target may be counting its work. */
struct progress_snapshot {
	struct progress_sample sample;
	__u64 time, sp;
	__u64 is_user_task; /* so its stack does not keep to one thread */
	__u64 words[SNAPSHOT_WORDS];
};
