/* What a call cost by the kernel's counters, from their values at its two ends. */
#pragma once

#include "abi/probes.h"
#include "model/details.h"

struct counted_call {
	const struct probe_counters *before, *after;
	u64 duration_ns;
	bool is_on_one_thread; /* or the thread's own counters mean nothing */
};

void add_counter_details(struct details *details, u32 counters, struct counted_call call);
