/*
 * What the last window is multiplied by, to stand for a pause. That is how far the targets got in
 * the pause, beside how far they got in the window, where probes held them back.
 */
#pragma once

#include "collect/overhead/loop_counters.h"
#include "collect/overhead/progress.h"
#include "collect/task_records.h"

/* A zeroed one is empty. */
struct window_scaling {
	struct progress progress;
	struct workers workers;
	struct loop_counters counters;
	struct pause pause;	 /* since the last window ended */
	struct cost_record last; /* traced span */
	u64 traced_spans, traced_hits, traced_cpu_ns;
	bool was_slowed_much;
	bool counts_few;      /* of the threads that run the same code */
	bool is_following;    /* counters, through a pause */
	double hits, work_ns; /* of traced spans; older ones count ever less */
	double counted_rate;  /* hits for each ns of work in pauses; 0 if there is no counter */
	double owed_hits;     /* that earlier estimates have turned out to lack */
	double estimated_hits, uncertain_hits;
	double estimated_ns, uncertain_ns; /* the work that those stand for */
	double covered_ns, represented_ns; /* the elapsed time, and what the windows stand for */
};

void window_scaling_deinit(struct window_scaling *scaling);
void window_scaling_add(struct window_scaling *scaling, const struct progress_sample *sample,
			bool is_snapshot, u64 period_ns);

/* Each of these three ends a span. `lost_share` is that of the worst-hit thread. */
void window_scaling_take_traced(struct window_scaling *scaling, const struct cost_record *span,
				double lost_share);
void window_scaling_weigh_pause(struct window_scaling *scaling, struct cost_record *span);
void window_scaling_skip(struct window_scaling *scaling);
/* After its last traced span. */
void window_scaling_end_window(struct window_scaling *scaling);

/* Whether much of what was estimated may be too low. */
bool window_scaling_is_uncertain(const struct window_scaling *scaling);
/* The CPU time that was traced, if it is too little to estimate well from; else 0. */
u64 window_scaling_small_basis(const struct window_scaling *scaling);
