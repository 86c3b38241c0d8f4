#include "collect/overhead/span_samples.h"

#include <math.h>

#define SAMPLES_IN_COARSE_STEP 6 /* from which they give the time better than the CPU clock */
#define SAMPLES_TO_CORRECT_CLOCK 50
#define MOST_BEYOND_SAMPLES 1.1
#define MAX_CHANCE_DEVIATIONS 4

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
	double late_ns =
		is_coarse ? (double)tick_ns * ceil(samples->ns / (double)(span_ns + 1)) : 0;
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
