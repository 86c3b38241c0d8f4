/*
 * What hits and samples have cost in one span, by the gaps between hits and by samples. Calibration
 * measures both once, but in a virtual machine they can rise by half from one moment to the next.
 */
#pragma once

#include "abi/probe_costs.h"
#include "base/common.h"

struct likely_cost {
	double ns;
	double error; /* the standard one, as a part of that */
};

/* Each takes the tally of one span. */

/* The least CPU time that its hits and the work between them have taken, without any samples. */
double gaps_time(const struct probe_tally *span);
/* What a sample has cost the targets, or 0 if they do not show it. */
double gaps_interrupt_cost(const struct probe_tally *span);
struct likely_cost gaps_cost_of_hits(const struct probe_tally *span);

/* What a span's samples show of the targets' CPU time, and of the share of probes in it. */
struct span_samples {
	u64 count, clock_moves;
	double ns, probe_ns, kernel_ns; /* what they stand for */
};

void span_samples_add(struct span_samples *samples, const struct progress_sample *sample,
		      u64 period_ns);
/* `clock_ns` is what the targets' CPU clocks have gained, and `span_ns` the time that passed. */
double span_samples_cpu_time(const struct span_samples *samples, u64 clock_ns, u64 span_ns,
			     u64 tick_ns);
/* `calibrated` is that share by calibration, with the relative `error`. It needs a sample. */
double span_samples_share_in_probes(const struct span_samples *samples, double calibrated,
				    double error);
