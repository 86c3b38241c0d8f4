/*
 * Perf events on each CPU, which run the sampling program. They count for the CPU, not for the
 * target's threads: a thread's own event starts a fresh period, so brief threads would never be
 * seen.
 */
#pragma once

#include "abi/cpu.h"
#include "collect/programs.h"
#include "features/cpu/dither.h"
#include "os/cpu_events.h"
#include "os/sample_rate_limit.h"

enum sampler_choice {
	SAMPLER_AUTO, /* cpu-clock */
	SAMPLER_CYCLES,
	SAMPLER_CPU_CLOCK,
};

struct sampler_options {
	enum sampler_choice choice;
	u32 frequency_hz;
	bool includes_idle;
	bool is_dithered; /* for cpu-clock; else each CPU has one event, of a fixed period */
};

struct event_rate {
	u32 cpu;
	u64 period;
	struct busy_total total; /* as of the last look at the period */
};

struct sampler {
	bool counts_cycles, is_dithered;
	u64 period_ns;
	struct perf_event_attr attr;
	struct programs_bpf *bpf; /* NULL until it is attached */
	struct dither dither;
	struct limit_keeper *limit_keeper;
	struct cpu_events events;
	VEC(struct event_rate) rates; /* of each CPU */
	u64 rate_checked_at;
};

/* Opens the events, stopped. Call sampler_deinit() even if this fails. A zeroed one has none. */
bool sampler_init(struct sampler *sampler, struct sampler_options options, struct error *error);
void sampler_deinit(struct sampler *sampler);

/* Unless it is dithered, the programs must measure weights. */
bool sampler_attach(struct sampler *sampler, struct programs_bpf *bpf, struct error *error);
void sampler_start(struct sampler *sampler);
void sampler_stop(struct sampler *sampler);
/* Opens the events anew, stopped: a CPU that goes off line loses its own. */
void sampler_follow_cpus(struct sampler *sampler);
/* Call it often. Where weights are measured, it adjusts each CPU's period to its clock speed. */
void sampler_keep_rate(struct sampler *sampler, u64 now);
/* Draws new periods if that is due, and returns when it is next. */
u64 sampler_dither(struct sampler *sampler);

/* The period that would have made those samples `wanted_ns` apart. `first` is the one at the start.
 */
u64 correct_period(u64 period, u64 first, struct busy_total seen, u64 wanted_ns);

static inline size_t sampler_cpus(const struct sampler *sampler)
{
	return sampler->rates.count;
}
