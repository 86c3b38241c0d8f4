/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A value that the beginning of a span leaves for its end. The table is not locked, and an entry
 * can lose its slot: then the end has no such value.
 */
#pragma once

#include "abi/probes.h"
#include "common.h"

#define SPAN_SLOTS 4096
#define FRAME_ALIGNMENT 8 /* of a CFA */

/* `check` is the key XOR the value, so an entry that two threads have written matches no key. */
struct carried_value {
	__u64 check, value;
};

static struct carried_value carried_values[SPAN_SLOTS];

/* Unique among the open calls and spans. */
static __always_inline __u64 span_key(const struct probe_record *record)
{
	return mix(mix(record->user_task, (__u64)record->header.pid << 41), record->cfa);
}

/* Spans that are nested in each other get slots in the order of their frames, and so keep them. */
static __always_inline struct carried_value *carried_slot(const struct probe_record *record)
{
	__u64 frame = record->cfa / FRAME_ALIGNMENT;
	__u64 stack =
		mix(mix(record->user_task, (__u64)record->header.pid << 41), frame / SPAN_SLOTS);

	return &carried_values[((stack >> 20) + frame) % SPAN_SLOTS];
}

static __always_inline void carry(const struct probe_record *record, __u64 value)
{
	*carried_slot(record) = (struct carried_value){span_key(record) ^ value, value};
}

static __always_inline __u64 take_carried(const struct probe_record *record)
{
	const volatile struct carried_value *slot = carried_slot(record);
	__u64 value = slot->value;

	return (slot->check ^ value) == span_key(record) ? value : 0;
}
