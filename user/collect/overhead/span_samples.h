/* What the samples of one span show of the targets' CPU time, and of the share of probes in it. */
#pragma once

#include "abi/probe_costs.h"
#include "base/common.h"

/* A zeroed one is empty. */
struct span_samples {
	u64 count, clock_moves;
	double ns, probe_ns, kernel_ns; /* what they stand for */
};

void span_samples_add(struct span_samples *samples, const struct progress_sample *sample,
		      u64 period_ns);
/* `clock_ns` is what the targets' CPU clocks have gained, and `span_ns` the time that passed. */
double span_samples_cpu_time(const struct span_samples *samples, u64 clock_ns, u64 span_ns,
			     u64 tick_ns);
/* `calibrated` is that share by the trial's costs, off by about `error` of it. It needs a sample.
 */
double span_samples_share_in_probes(const struct span_samples *samples, double calibrated,
				    double error);
