/*
 * Measures what probes cost the targets. Counting hits at calibrated costs answers at once, and is
 * close enough while they are few. Beyond that a timer samples how often a thread is in a probe.
 *
 * A window is a time with probes attached, and a pause the time between two windows. Each is
 * reported in one or more spans. A period is what the limit is judged over: see overhead.h.
 */
#pragma once

#include "collect/overhead/span_cost.h"
#include "collect/overhead/thread_delays.h"
#include "collect/overhead/window_scaling.h"
#include "collect/probes/probed_processes.h"
#include "os/perf_event.h"

enum sampling { SAMPLE_NOT, SAMPLE_SLOWLY, SAMPLE_FAST, SAMPLE_FOR_ESTIMATES };

/* Since the start. */
struct meter_totals {
	u64 time, cpu_ns;
	struct probe_tally tally;
};

struct probe_meter {
	struct programs *programs;
	struct probed_processes *processes;
	struct meter_totals now, at_period, at_span;
	struct thread_delays delays;
	struct window_scaling scaling;
	u64 lost_ns;

	struct cpu_events timers;
	struct ring_buffer *ring;
	enum sampling sampling;
	u64 fast_period_ns, period_ns, period_chosen_at, periods;
	u64 interrupt_ns;
	struct span_samples samples;
	struct map sampled_pids; /* in this span */
	/* The cost while sampling, by samples and by calibration. Older spans decay. */
	double sampled_ns, expected_ns;
};

/* For a zeroed one. Deinitialize it even if this fails. */
bool probe_meter_init(struct probe_meter *meter, struct programs *programs,
		      struct probed_processes *processes, const u64 hit_costs[COST_KINDS],
		      struct error *error);
void probe_meter_deinit(struct probe_meter *meter);

/* Brings it up to date, and returns the time that the worst-hit thread has lost in this period. */
u64 probe_meter_read(struct probe_meter *meter);
/* The period's CPU time in probes, as of that reading. */
u64 probe_meter_cost(const struct probe_meter *meter);
void probe_meter_begin_period(struct probe_meter *meter);

/* End the span before starting or stopping. */
void probe_meter_sample(struct probe_meter *meter, enum sampling sampling);

enum span_kind {
	SPAN_TRACED,
	SPAN_ENDS_WINDOW, /* traced too; what follows is estimated from it */
	SPAN_PAUSED,
	SPAN_IDLE, /* an idle interval, which is not measured */
};

/* Reports on the time since the last span ended. */
struct cost_record probe_meter_end_span(struct probe_meter *meter, enum span_kind kind);
