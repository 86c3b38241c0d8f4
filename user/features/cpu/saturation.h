/*
 * Whether a target takes all the CPU time that it can get. Then slower code does not show as more
 * CPU time, but as less work. Samples cannot tell a sleep from a wait for a CPU or for a cgroup's
 * quota, so the scheduler's own counters are read, and only for threads that are sampled often.
 */
#pragma once

#include "abi/records.h"
#include "base/vec.h"

/* Of a thread or a CPU. A zeroed one has seen nothing. */
struct utilization {
	u64 since, busy_ns;
	u32 samples; /* since then */
	u8 looks;
	bool is_saturated;
};

typedef VEC(struct utilization) cpu_utilizations;

/* Takes a CPU sample. Returns whether its thread has lately hardly slept, or its CPU been full. */
bool judge_saturation(struct utilization *thread, cpu_utilizations *cpus,
		      const struct sample_record *sample);
