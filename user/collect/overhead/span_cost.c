#include "collect/overhead/span_cost.h"

#include <math.h>

#define SAMPLES_IN_COARSE_STEP 6 /* from which they give the time better than the CPU clock */
#define SAMPLES_TO_CORRECT_CLOCK 50
#define MOST_BEYOND_SAMPLES 1.1
#define MAX_CHANCE_DEVIATIONS 4
#define LEAST_SAMPLES 30
#define LEAST_TIMED_PART 0.5 /* of the hits, to stand for the rest */
#define LONGEST_USEFUL_GAP (LONGEST_HIT_GAP / 6.0)
#define CALIBRATION_ERROR 0.15 /* how far a hit's cost usually is from the calibrated one */
#define CLASS_ERROR 0.05       /* how much that differs from site to site */

struct plain_gaps {
	double ns, cost_ns, extra_ns;
};

static struct plain_gaps sum_of(const struct probe_tally *span)
{
	struct plain_gaps sum = {0};

	for (size_t i = 0; i < SITE_CLASSES; i++) {
		sum.ns += (double)span->gaps[i].plain_ns;
		sum.cost_ns += (double)span->gaps[i].plain_cost_ns;
		sum.extra_ns += (double)span->gaps[i].plain_extra_ns;
	}
	return sum;
}

double gaps_time(const struct probe_tally *span)
{
	struct plain_gaps all = sum_of(span);
	double timed_part = all.cost_ns / (double)(span->cost_ns ?: 1);

	return timed_part >= LEAST_TIMED_PART ? all.ns / timed_part : all.ns;
}

double gaps_interrupt_cost(const struct probe_tally *span)
{
	double added_ns = 0, samples = 0;

	for (const struct hit_gaps *gaps = span->gaps; gaps < span->gaps + SITE_CLASSES; gaps++) {
		/* A sample falls into a gap with a chance that grows with its length. */
		double usual = (double)gaps->plain_squares / (double)(gaps->plain_ns ?: 1);

		if (usual && usual < LONGEST_USEFUL_GAP) {
			added_ns += (double)gaps->sampled_ns - usual * (double)gaps->sampled;
			samples += (double)gaps->sampled;
		}
	}
	return samples >= LEAST_SAMPLES ? fmax(added_ns / samples, 0) : 0;
}

/*
 * Some gaps hold little but a hit, as from malloc's entry to its return. Few samples are enough to
 * show that, and their length is then the cost.
 */
struct likely_cost gaps_cost_of_hits(const struct probe_tally *span)
{
	struct likely_cost best = {(double)(span->cost_ns + span->extra_ns), CALIBRATION_ERROR};
	struct plain_gaps all = sum_of(span);

	for (const struct hit_gaps *gaps = span->gaps; gaps < span->gaps + SITE_CLASSES; gaps++) {
		if (!gaps->sampled_in_probes || !gaps->plain_cost_ns)
			continue;

		double samples = (double)gaps->sampled, in_probes = (double)gaps->sampled_in_probes;
		double traps_ns = gaps->plain_ns * in_probes / samples - gaps->plain_extra_ns;
		double cost_factor = traps_ns / gaps->plain_cost_ns + all.extra_ns / all.cost_ns;
		/* As if one more had found work, which may have been missed by chance. */
		double error =
			hypot(sqrt((samples - in_probes + 1) / (in_probes * samples)), CLASS_ERROR);

		if (error < best.error && traps_ns > 0)
			best = (struct likely_cost){cost_factor * (double)span->cost_ns, error};
	}
	return best;
}

void span_samples_add(struct span_samples *samples, const struct progress_sample *sample,
		      u64 period_ns)
{
	samples->count++;
	samples->clock_moves += sample->clock_moved;
	samples->ns += (double)period_ns;
	samples->probe_ns += sample->kind == IN_PROBE ? (double)period_ns : 0;
	samples->kernel_ns += sample->kind == IN_KERNEL_FOR_ITSELF ? (double)period_ns : 0;
}

/*
 * The CPU clock of a thread that runs on moves only at the kernel's ticks, so a span can get a tick
 * that is due to the one before. That may be a third of a brief window.
 */
double span_samples_cpu_time(const struct span_samples *samples, u64 clock_ns, u64 span_ns,
			     u64 tick_ns)
{
	bool is_coarse = samples->count > SAMPLES_IN_COARSE_STEP * samples->clock_moves;
	double late_ns = is_coarse ? tick_ns * ceil(samples->ns / (span_ns + 1)) : 0;
	double cpu_ns = (double)clock_ns - late_ns;

	/* The clock also runs while a hypervisor has taken the CPU away, and no work is done. */
	if (is_coarse && samples->count >= SAMPLES_TO_CORRECT_CLOCK)
		cpu_ns = fmin(cpu_ns, MOST_BEYOND_SAMPLES * samples->ns);
	/* Samples can be lost, and the clock of a process that has gone cannot be read. */
	return fmax(cpu_ns, samples->ns);
}

/* Each counts by how precise it is, unless the two differ by more than chance explains. */
double span_samples_share_in_probes(const struct span_samples *samples, double calibrated,
				    double error)
{
	double sampled = samples->probe_ns / samples->ns;
	double of_samples = sampled * (1 - sampled) / (double)samples->count;
	double of_calibration = pow(error * calibrated, 2); /* both are variances */

	if (calibrated >= 1 || !of_samples ||
	    fabs(calibrated - sampled) > MAX_CHANCE_DEVIATIONS * sqrt(of_samples))
		return sampled;
	return (sampled * of_calibration + calibrated * of_samples) / (of_calibration + of_samples);
}
