/*
 * A perf event on each CPU, which runs the sampling program. They count for the CPU, not for the
 * target's threads: a thread's own event starts a fresh period, so brief threads would never be
 * seen.
 */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "os/perf_event.h"

enum sampler_choice {
	SAMPLER_AUTO, /* cycles where they can be counted */
	SAMPLER_CYCLES,
	SAMPLER_CPU_CLOCK,
};

struct sampler {
	bool counts_cycles;
	struct perf_event_attr attr;
	int program;
	VEC(int) events;
};

/* Opens the events, stopped. Call sampler_deinit() even if this fails. A zeroed one has none. */
bool sampler_init(struct sampler *sampler, enum sampler_choice choice, u32 frequency_hz,
		  bool includes_idle, struct error *error);
void sampler_deinit(struct sampler *sampler);

bool sampler_attach(struct sampler *sampler, int program, struct error *error);
void sampler_start(struct sampler *sampler);
void sampler_stop(struct sampler *sampler);
/* Starts over on the CPUs that are on line now: one that goes off line loses its event. */
void sampler_follow_cpus(struct sampler *sampler);

static inline const char *sampler_name(const struct sampler *sampler)
{
	return sampler->counts_cycles ? "cycles" : "cpu-clock";
}
