/*
 * Adds up what --slower-than does not list, and coroutines' waits. Only calls of much the same
 * duration share a sum, so percentiles come out as they would from the calls themselves. A zeroed
 * one is empty.
 */
#pragma once

#include "base/interner.h"
#include "pipeline/decoder.h"

struct call_sum {
	struct event event;
	u64 children_ns, recursive_ns, longest_ns;
	u64 most_exec_ns, wake_delay_ns; /* of runs */
};

struct call_sums {
	struct interner keys;
	VEC(struct call_sum) sums;
};

void call_sums_add(struct call_sums *sums, const struct event *call, const struct details *details);
/* Emits each, as of `time`, and leaves nothing to free. */
void call_sums_flush(struct call_sums *sums, struct pipeline *pipeline, u64 time);
