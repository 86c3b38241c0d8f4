/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The records and maps of time off the CPU: see bpf/sources/waits. */
#pragma once

#include "abi/records.h"

#define RECORD_WAIT FEATURE_RECORD(1, 0)
#define RECORD_WAIT_STACK \
	FEATURE_RECORD(1, 1) /* a sample_record with an ID, for waits to refer to */
#define RECORD_WAKER_STACK FEATURE_RECORD(1, 2) /* the same, for their wakers */
#define RECORD_SLEEPER FEATURE_RECORD(1, 3) /* a sleeper_record; its RECORD_WAIT_STACK follows */

#define LOSS_UNTRACKED_THREAD 5 /* as in features/waits/events.h */
#define MAX_WAITING_THREADS 65536

/* The stack ID of a thread that has been waiting since before we came. */
#define FIRST_STACK (UNIQUE_STACK | 1)
/* Not taken yet, as the wait may be too short to keep. */
#define DEFERRED_STACK (UNIQUE_STACK | 2)
/* That of a thread which has yet to run. */
#define NEW_THREAD_STACK (UNIQUE_STACK | 3)

enum wait_phase { PHASE_RUNNING, PHASE_BLOCKED, PHASE_RUNNABLE };

/* The task that was on the CPU when a thread was woken. */
struct waker {
	__u64 stack; /* 0 if nothing is known */
	__u64 tid;
	char name[16];
};

struct wait_record {
	struct record_header header; /* its time is the wait's end */
	__u64 since;
	__u64 stack;
	__u64 labels; /* the ID of their record, or 0 */
	__s64 throttled_ns;
	__u32 threshold_ns; /* a wait that is shorter stands for this much */
	__u16 phase;	    /* enum wait_phase */
	__u16 goes_on;	    /* a sweep found it, and a later record will cover it again */
	struct waker waker;
};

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
