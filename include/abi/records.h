/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What BPF writes to the ring buffer. Times are CLOCK_MONOTONIC, and IDs are as profbpf's own PID
 * namespace sees them.
 *
 * When user space is to finish a stack, a handover and some stack pages precede the sample, all
 * with the sample's header but for the kind.
 */
#pragma once

#include "abi/machine.h"

#define MAX_KERNEL_FRAMES 127 /* the kernel's own default limit */
#define MAX_USER_FRAMES 512
#define MAX_PROCESS_RUNTIMES 2
#define MAX_RUNTIME_FRAMES 256
#define MAX_FRAMES (MAX_KERNEL_FRAMES + MAX_USER_FRAMES + MAX_PROCESS_RUNTIMES + MAX_RUNTIME_FRAMES)
#define STACK_PAGE_SIZE 4096

enum record_kind {
	RECORD_HANDOVER = 1,
	RECORD_STACK_PAGE,
	RECORD_RUNTIME_CODE,	   /* see abi/frames.h */
	RECORD_PROBE,		   /* see abi/probes.h */
	RECORD_PROBE_STACK,	   /* a sample_record, of the probe_record that has the same time */
	RECORD_SHARED_PROBE_STACK, /* a sample_record with an ID, to which probe_records refer */
	RECORD_SHARED_CHAIN,	   /* the same, with SITE_STACK_IS_CHAIN */
	RECORD_NEW_CALLER,	   /* a probe_record, whose return address may need a probe */
	/* These are a header alone. */
	RECORD_STARTED, /* the target has reached --start-at */
	RECORD_STOPPED,
	RECORD_UNHEARD,	     /* hits of probes are only counted from here on */
	RECORD_PROCESS_EXIT, /* or it has left the target cgroups */
	RECORD_JOINED,	     /* a process that nobody watches has become a target */
	RECORD_MOVED,	     /* a target is in another cgroup */
	RECORD_NEW_CGROUP,
	RECORD_FIRST_FEATURE_KIND = 32,
	RECORD_FIRST_USER_KIND = 128,
};

/*
 * A feature defines its own kinds, and their records, in abi/NAME.h. It takes a block that no other
 * has, from 0 to 11, which holds 8 kinds.
 */
#define FEATURE_RECORD(block, number) (RECORD_FIRST_FEATURE_KIND + 8 * (block) + (number))

/* One step of the hash by which records refer to each other. */
ABI_INLINE __u64 mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 29;
}

struct record_header {
	__u64 time;
	__u16 kind;
	__u16 cpu;
	__u32 size; /* of the whole record; a multiple of 8 */
	__u32 pid;
	__u32 tid;
};

enum sample_state {
	SAMPLE_HANDED_OVER = 1 << 0,
	SAMPLE_EXITING = 1 << 1,
	SAMPLE_KERNEL_CUT = 1 << 2,
	SAMPLE_HAS_LABELS = 1 << 3,
	SAMPLE_OF_TASK = 1 << 4, /* in a program whose user tasks can have labels */
	/* At the end of a traced call, the innermost frame is one of these. */
	SAMPLE_IN_CALLEE = 1 << 5,
	SAMPLE_AFTER_CALL = 1 << 6,
	SAMPLE_THROUGH_JIT = 1 << 7,
};

struct sample_record {
	struct record_header header;
	union {
		__u64 weight_ns;
		__u64 weight_bytes;
		__u64 id; /* of a stack that others refer to */
	};
	__u64 interval_ns;    /* of a CPU sample: since its CPU's last, whoever's that was; or 0 */
	__u64 mappings_as_of; /* of the list that the user frames were unwound with */
	__u8 end;	      /* enum stack_end */
	__u8 kernel_frames;
	__u16 user_frames;
	__u16 runtime_words; /* see abi/frames.h */
	__u16 state;
	/* Those three parts, each innermost first. Only the used part is sent. */
	__u64 frames[MAX_FRAMES];
};

#define MAX_PENDING_RETURNS 16

/* The return addresses that return probes have replaced on a thread's stack, innermost first. */
struct pending_returns {
	__u64 trampoline; /* which stands in their place; 0 if the list is not filled in */
	struct {
		__u64 slot, address;
	} list[MAX_PENDING_RETURNS];
};

struct handover_record {
	struct record_header header;
	struct unwind_cursor cursor; /* the frame after the sample's last */
	/* Those of the innermost frame, so of use only if the sample has no user frames. */
	__u64 registers[REGISTER_COUNT];
	struct pending_returns returns;
};

struct stack_page_record {
	struct record_header header;
	__u64 address;
	__u8 data[STACK_PAGE_SIZE];
};

/* Where a thread's stacks end. */
struct stack_bounds {
	__u64 control_block, main_top;
	__u64 alt_stack, alt_size;
};

/* A stack ID with this bit is no hash, and means nothing to other threads or later events. */
#define UNIQUE_STACK (1ULL << 63)
/* BPF remembers a shared stack until another is sent whose ID has the same remainder by this. */
#define SENT_STACK_SLOTS 32768

/* A thread that is asleep, so that user space can read its stack. */
struct sleeper_record {
	struct handover_record handover;
	struct stack_bounds bounds;
	__u64 key; /* the kernel's own ID for it */
};
