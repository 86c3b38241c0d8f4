/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A value that the beginning of a span leaves for its end. The table is not locked, and an entry
 * can lose its slot: then the end has no such value.
 */
#pragma once

#include "abi/probes.h"
#include "common.h"

#define SPAN_SLOTS 4096

/* `check` is the place XOR the value, so one that two threads have written matches no place. */
struct carried_value {
	__u64 check, value;
};

static struct carried_value carried_values[SPAN_SLOTS];

/* Tells a span from all others that are open. */
static __always_inline __u64 place_of(const struct probe_record *record)
{
	return mix(mix(record->user_task, (__u64)record->header.pid << 41), record->cfa);
}

static __always_inline struct carried_value *carried_slot(__u64 place)
{
	return &carried_values[(place >> 20) % SPAN_SLOTS];
}

static __always_inline void carry(__u64 place, __u64 value)
{
	*carried_slot(place) = (struct carried_value){place ^ value, value};
}

static __always_inline __u64 take_carried(__u64 place)
{
	const volatile struct carried_value *slot = carried_slot(place);
	__u64 value = slot->value;

	return (slot->check ^ value) == place ? value : 0;
}
