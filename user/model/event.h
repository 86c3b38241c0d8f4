/*
 * What happened, after ordering and naming: the same whether it is live or read from a file.
 * The numbers in these enums are stored in recordings, so they never change.
 */
#pragma once

#include "abi/stack_end.h"
#include "base/common.h"

enum event_kind {
	/*
	 * `value` ns of CPU time in `stack`, with `labels`; `flags` as below. An imported one may
	 * stand for `count` samples, which took `value` together; that is 0 if its file gives no
	 * times.
	 */
	EVENT_CPU_SAMPLE = 1,
	/* From here on `pid` is the process first seen at the time `value`, and is named `text`. */
	EVENT_PROCESS = 2,
	/* From here on `tid` is named `text`. */
	EVENT_THREAD = 3,
	/* The process `pid` ended a while ago, and will have no more events. */
	EVENT_EXIT = 4,
	/* `value` things were lost; `flags` is an enum loss_cause. Damage spans `count` batches. */
	EVENT_LOSS = 5,
	/* `text` is something that a reader of the results should know. */
	EVENT_NOTE = 6,
	EVENT_KIND_LIMIT,
};

#define MAX_NOTES 100 /* distinct ones that are kept */

enum sample_flag {
	SAMPLE_END_MASK = 0xff,		/* an enum stack_end */
	SAMPLE_UNWOUND_IN_BPF = 1 << 8, /* with no help from user space */
	SAMPLE_LATE = 1 << 9,		/* it arrived after later events had been handed on */
};

enum loss_cause {
	LOSS_UNKNOWN = 0,
	LOSS_RING_FULL = 1,
	LOSS_TASK_EVENTS = 2,
	LOSS_UNTRACKED_PROCESS = 3,
	LOSS_DAMAGED_BATCH = 4,
	LOSS_CAUSE_LIMIT,
};

struct event {
	u64 time; /* Unix time in ns: the run's wall-clock anchor plus monotonic time since */
	u64 value;
	u64 count; /* how many it stands for; 0 means one */
	u16 kind;
	u16 source; /* which of several merged files; each numbers its tasks in its own way */
	u32 flags;
	u32 cpu, pid, tid;
	u32 stack, labels, text; /* IDs in the catalog */
};

/* A code as scripts see it, and as people do. */
struct code_name {
	const char *key;
	const char *meaning;
};

const char *event_kind_key(enum event_kind kind);
const struct code_name *stack_end_name(enum stack_end end);
const struct code_name *loss_cause_name(enum loss_cause cause);

static inline u64 sample_count(const struct event *sample)
{
	return sample->count ?: 1;
}

/* Codes that a later version added read as unknown. */
static inline enum stack_end sample_stack_end(const struct event *sample)
{
	u32 end = sample->flags & SAMPLE_END_MASK;

	return end < STACK_END_LIMIT ? end : STACK_END_UNKNOWN;
}

static inline enum loss_cause loss_cause_of(const struct event *loss)
{
	return loss->flags < LOSS_CAUSE_LIMIT ? loss->flags : LOSS_UNKNOWN;
}
