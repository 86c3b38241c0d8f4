/*
 * A perf event on each CPU, which runs the sampling program. They count for the CPU, not for the
 * target's threads: a thread's own event starts a fresh period, so brief threads would never be
 * seen.
 */
#pragma once

#include "collect/programs.h"
#include "os/perf_event.h"
#include "os/sample_rate_limit.h"

enum sampler_choice {
	SAMPLER_AUTO, /* cpu-clock */
	SAMPLER_CYCLES,
	SAMPLER_CPU_CLOCK,
};

struct event_rate {
	u32 cpu;
	u64 period;
	struct busy_total total; /* as of the last look at the period */
};

struct sampler {
	bool counts_cycles;
	u64 period_ns;
	struct perf_event_attr attr;
	int program;
	struct programs *weights; /* NULL unless they are measured */
	struct limit_keeper *limit_keeper;
	VEC(int) events;
	VEC(struct event_rate) rates; /* of each event */
	u64 rate_checked_at;
};

/* Opens the events, stopped. Call sampler_deinit() even if this fails. A zeroed one has none. */
bool sampler_init(struct sampler *sampler, enum sampler_choice choice, u32 frequency_hz,
		  bool includes_idle, struct error *error);
void sampler_deinit(struct sampler *sampler);

bool sampler_attach(struct sampler *sampler, int program, struct error *error);
/* For programs that measure weights: see bpf/weight.h. */
void sampler_measure_weights(struct sampler *sampler, struct programs *programs);
void sampler_start(struct sampler *sampler);
void sampler_stop(struct sampler *sampler);
/* Starts over on the CPUs that are on line now: one that goes off line loses its event. */
void sampler_follow_cpus(struct sampler *sampler);
/* Call it often. Where weights are measured, it adjusts each CPU's period to its clock speed. */
void sampler_keep_rate(struct sampler *sampler, u64 now);

/* The period that would have made those samples `wanted_ns` apart. `first` is the one at the start.
 */
u64 correct_period(u64 period, u64 first, struct busy_total seen, u64 wanted_ns);

static inline const char *sampler_name(const struct sampler *sampler)
{
	return sampler->counts_cycles ? "cycles" : "cpu-clock";
}
