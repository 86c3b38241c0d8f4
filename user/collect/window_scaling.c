#include "collect/window_scaling.h"

#include <math.h>

#include "base/log.h"

/* Up to this share of the time, the work is known well enough as the CPU time less the cost. */
#define MAX_LIGHT_COST 0.33
#define SPAN_MEMORY 0.75
#define MAX_DOUBTFUL_SHARE 0.25
/* Over less, even a steady target's pace can be far from its usual one. */
#define LEAST_SURE_BASIS (50 * NS_PER_MS)

void window_scaling_deinit(struct window_scaling *scaling)
{
	progress_deinit(&scaling->progress);
	loop_counters_deinit(&scaling->counters);
}

void window_scaling_add(struct window_scaling *scaling, const struct progress_sample *sample,
			bool is_snapshot, u64 period_ns)
{
	const struct progress_snapshot *snapshot = (const void *)sample;

	progress_add(&scaling->progress, sample);
	scaling->window.busy_ns += sample->follows_hit ? period_ns : 0;
	if (is_snapshot && sample->kind == IN_PROBE)
		loop_counters_add(&scaling->counters, snapshot, scaling->window.busy_ns);
	else
		followed_counter_add(&scaling->followed, is_snapshot ? snapshot->words : NULL,
				     period_ns);
}

/* Windows are sampled faster than pauses, which would make their work seem slower. */
static double unsampled_part(const struct cost_record *span)
{
	return 1 - (double)span->sampling_ns / (double)(span->target_ns ?: 1);
}

static double work_of(const struct cost_record *span)
{
	return (double)(span->target_ns - span->cost_ns) * unsampled_part(span);
}

void window_scaling_take_traced(struct window_scaling *scaling, const struct cost_record *span,
				double lost_share)
{
	/* The first span may hold a program's start, which is work that reaches no probe. */
	double memory = scaling->traced_spans++ == 1 && 2 * span->hits > scaling->last.hits
				? 0
				: SPAN_MEMORY;

	scaling->was_slowed_much = lost_share > MAX_LIGHT_COST ||
				   (double)span->cost_ns > MAX_LIGHT_COST * (double)span->target_ns;
	scaling->last = *span;
	scaling->followed = (struct followed_counter){0};
	scaling->covered_ns += (double)span->span_ns;
	scaling->represented_ns += (double)span->span_ns;
	scaling->traced_hits += span->hits;
	scaling->traced_cpu_ns += span->hits ? span->target_ns : 0;
	scaling->hits = scaling->hits * memory + (double)span->hits;
	scaling->work_ns = scaling->work_ns * memory + work_of(span);
	scaling->window.sampled_hits +=
		scaling->window.busy_ns > scaling->busy_before_span ? span->hits : 0;
	scaling->busy_before_span = scaling->window.busy_ns;
	scaling->window.hits += span->hits;
	progress_end_window(&scaling->progress, span->target_ns - span->sampling_ns,
			    (u64)work_of(span), span->hits);
}

/* Counters speak only once a pause is over, so the next one makes up for what it lacked. */
void window_scaling_end_window(struct window_scaling *scaling)
{
	struct counted_pauses counted =
		loop_counters_end_window(&scaling->counters, scaling->window);

	if (counted.hits) {
		log_debug("a counter tells of %.0f hits between windows, and samples of %.0f",
			  counted.hits, counted.pauses.sampled_hits);
		scaling->owed_hits += counted.hits - counted.pauses.assumed_hits;
		scaling->doubtful_hits -= fmin(scaling->doubtful_hits, counted.pauses.sampled_hits);
	} else if (scaling->counted_rate) {
		loop_counters_deinit(&scaling->counters);
	}
	scaling->counted_rate = counted.hits ? counted.hits / counted.pauses.cpu_ns : 0;
	scaling->followed.last = counted.counter;
	scaling->window = (struct counted_window){0};
}

/* A window's durations hold its probes' cost, so only their share of the time carries over. */
static double weigh_time(const struct cost_record *window, const struct cost_record *pause)
{
	return fmin(pause->weight, (double)pause->span_ns / (double)(window->span_ns ?: 1));
}

void window_scaling_weigh_pause(struct window_scaling *scaling, struct cost_record *span)
{
	u64 cpu_ns = span->target_ns - span->sampling_ns;
	struct unseen_hits unseen = progress_end_pause(&scaling->progress, cpu_ns);
	struct pauses *pauses = &scaling->window.before;

	/* Probes still trap as they go out and in, which is no part of a window. */
	scaling->window.busy_ns = scaling->busy_before_span = 0;
	loop_counters_drop_snapshots(&scaling->counters);
	if (!scaling->was_slowed_much) {
		unseen.count = work_of(span) * scaling->hits / fmax(scaling->work_ns, 1);
		unseen.may_be_low = false;
	}

	double at_same_pace = scaling->counted_rate * (double)cpu_ns * unseen.familiar_share;
	double assumed = scaling->counted_rate
				 ? followed_counter_end_span(&scaling->followed, at_same_pace)
				 : unseen.count;

	pauses->cpu_ns += (double)cpu_ns;
	pauses->doubtful_cpu_ns += unseen.may_be_low ? (double)cpu_ns : 0;
	pauses->sampled_hits += unseen.count;
	pauses->assumed_hits += assumed;

	double due = assumed + scaling->owed_hits;
	double hits = scaling->last.hits ? fmax(due, 0) : 0;

	scaling->owed_hits = due - hits;
	scaling->estimated_hits += hits;
	scaling->doubtful_hits +=
		unseen.may_be_low && !scaling->counted_rate ? fmax(unseen.count, 1) : 0;
	span->weight = hits / (double)(scaling->last.hits ?: 1);
	scaling->covered_ns += (double)span->span_ns;
	scaling->represented_ns += span->weight * (double)scaling->last.span_ns;
	span->time_weight = weigh_time(&scaling->last, span);
}

/* The counters have moved on meanwhile, by an amount that is of no pause. */
void window_scaling_skip(struct window_scaling *scaling)
{
	progress_drop_span(&scaling->progress);
	loop_counters_deinit(&scaling->counters);
	scaling->window = (struct counted_window){0};
	scaling->followed = (struct followed_counter){0};
	scaling->busy_before_span = 0;
	scaling->counted_rate = 0;
}

bool window_scaling_is_doubtful(const struct window_scaling *scaling)
{
	/* A window without hits has nothing to multiply, so its pause is still owed. */
	return scaling->doubtful_hits + fmax(scaling->owed_hits, 0) >
	       MAX_DOUBTFUL_SHARE * scaling->estimated_hits;
}

u64 window_scaling_scant_basis(const struct window_scaling *scaling)
{
	bool is_scant = scaling->traced_cpu_ns < LEAST_SURE_BASIS && !scaling->counted_rate &&
			scaling->estimated_hits > (double)scaling->traced_hits;

	return is_scant ? scaling->traced_cpu_ns : 0;
}
