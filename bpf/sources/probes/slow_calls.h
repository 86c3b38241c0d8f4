/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Picks the calls that get a stack, as one for every call would double the cost of tracing.
 * Nothing here is locked: a race costs a stack, or takes one too many.
 */
#pragma once

#include "sources/probes/hooks.h"
#include "sources/probes/spans.h"

#define EPOCH_SHIFT 30 /* about a second */

/* After a tail call several calls end together. The first and the last of them are kept. */
struct call_start {
	__u64 span;
	__u64 time, first_time; /* 0 once they have ended */
	__u32 target, first_target;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct call_start);
} call_starts SEC(".maps");

struct slowest_calls {
	__u64 epoch;
	__u64 durations[SLOWEST_KEPT]; /* rising */
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct slowest_calls);
} slowest_calls SEC(".maps");

static __always_inline struct call_start *start_slot(__u64 span)
{
	__u32 index = (span >> 20) % CALL_START_SLOTS;

	return bpf_map_lookup_elem(&call_starts, &index);
}

static __always_inline void note_call_start(const struct probe_record *record, __u32 target)
{
	__u64 span = span_key(record);
	struct call_start *start = start_slot(span);

	if (!start)
		return;
	if (start->span != span || !start->time) {
		start->first_time = record->header.time;
		start->first_target = target;
	}
	start->span = span;
	start->time = record->header.time;
	start->target = target;
}

VERIFIED_ONCE int is_among_slowest(__u32 target, __u64 start, __u64 end)
{
	__u32 key = target;
	struct slowest_calls *slowest = bpf_map_lookup_elem(&slowest_calls, &key);
	__u64 duration = end - start;

	if (shared.probe_control.slower_than_ns || !slowest)
		return duration >= shared.probe_control.slower_than_ns;
	if (slowest->epoch != end >> EPOCH_SHIFT)
		*slowest = (struct slowest_calls){.epoch = end >> EPOCH_SHIFT};
	if (duration <= slowest->durations[0])
		return 0;
	for (int i = 1; i <= SLOWEST_KEPT; i++) {
		if (i == SLOWEST_KEPT || duration <= slowest->durations[i]) {
			slowest->durations[i - 1] = duration;
			break;
		}
		slowest->durations[i - 1] = slowest->durations[i];
	}
	return 1;
}

/* Sets the record's `entered_at`. Returns whether the call needs a stack. */
static __always_inline bool note_call_end(struct probe_record *record)
{
	__u64 span = span_key(record), now = record->header.time;
	struct call_start *start = start_slot(span);

	if (!start)
		return false;
	/* It lost its slot, as long calls are apt to. Or it is not traced, and takes the slot. */
	if (start->span != span) {
		bool was_taken = start->span;

		if (!start->time)
			start->span = span;
		return was_taken;
	}
	record->entered_at = start->time;
	if (!start->time)
		return false;
	start->time = 0;

	int is_slow = is_among_slowest(start->target, record->entered_at, now);

	if (start->first_time != record->entered_at)
		is_slow |= is_among_slowest(start->first_target, start->first_time, now);
	return is_slow;
}
