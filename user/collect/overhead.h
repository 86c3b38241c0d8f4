/*
 * Keeps the account of what probes cost the targets, and says when to take them out and put them
 * back, so that the cost stays within a share of the targets' time. That is their CPU time, or the
 * time that has passed if that is more: a process that mostly sleeps is not slowed by much.
 */
#pragma once

#include "collect/task_records.h"

/* Since the start. */
struct spending {
	u64 time, cost_ns, hits, cpu_ns;
};

struct overhead {
	double limit; /* 0 for none */
	double credit_ns;
	bool is_off;
	struct spending checked, reported;
	u64 last_window_ns;
	double window_work_ns, window_cpu_ns, window_time_ns; /* older windows count ever less */
	bool may_fall_short; /* probes held the targets back by more than can be measured */
};

void overhead_init(struct overhead *overhead, double limit, struct spending now);
/* From now on, where there was none. */
void overhead_limit(struct overhead *overhead, double limit, struct spending now);
/* When it must be asked again. */
u64 overhead_due(const struct overhead *overhead);

/* These two need no CPU time in `now`. */
bool overhead_should_switch(struct overhead *overhead, struct spending now);
bool overhead_should_report(const struct overhead *overhead, struct spending now);
/* Tells of the time since the last report. With `switches`, the probes go off or on from here. */
struct cost_record overhead_report(struct overhead *overhead, struct spending now, bool switches);
