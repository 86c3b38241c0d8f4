#include "collect/overhead/window_scaling.h"

#include <math.h>

#include "base/log.h"

/* Up to this share of the time, the work is known well enough as the CPU time less the cost. */
#define MAX_LIGHT_COST 0.33
#define MAX_WORKERS 16384 /* most of so many have ended */
#define SPAN_MEMORY 0.75
#define MAX_UNCERTAIN_SHARE 0.25
#define MAX_SHARE_BY_LIKENESS 0.1 /* as threads differ in pace, and so do CPUs */
#define MAX_UNCERTAIN_TIME 0.1	  /* as uncertain hits can be a small part of the true ones */
/* Over less, even a steady target's pace can be far from its usual one. */
#define LEAST_SURE_BASIS (50 * NS_PER_MS)

static void forget_workers(struct window_scaling *scaling)
{
	loop_counters_deinit(&scaling->counters);
	workers_deinit(&scaling->workers);
	scaling->is_following = false;
	scaling->counted_rate = 0;
}

void window_scaling_deinit(struct window_scaling *scaling)
{
	progress_deinit(&scaling->progress);
	forget_workers(scaling);
}

void window_scaling_add(struct window_scaling *scaling, const struct progress_sample *sample,
			bool is_snapshot, u64 period_ns)
{
	const struct progress_snapshot *snapshot = (const void *)sample;
	u32 worker = workers_add(&scaling->workers, sample, is_snapshot && snapshot->is_user_task,
				 period_ns);

	vec_push(&scaling->progress.samples, *sample);
	if (is_snapshot && sample->kind == IN_PROBE)
		loop_counters_add(&scaling->counters, snapshot, &scaling->workers, worker);
	else if (scaling->is_following)
		followed_counter_add(&scaling->workers.all.items[worker].counter,
				     is_snapshot ? snapshot->words : NULL, period_ns,
				     &scaling->workers.constants);
}

/* Windows are sampled faster than pauses, which would make their work seem slower. */
static double work_of(const struct cost_record *span)
{
	double unsampled_part = 1 - (double)span->sampling_ns / (double)(span->target_ns ?: 1);

	return (double)(span->target_ns - span->cost_ns) * unsampled_part;
}

void window_scaling_take_traced(struct window_scaling *scaling, const struct cost_record *span,
				double lost_share)
{
	/* The first span may hold a program's start, which is work that reaches no probe. */
	bool drops_first = scaling->traced_spans++ == 1 && 2 * span->hits > scaling->last.hits;
	double memory = drops_first ? 0 : SPAN_MEMORY;

	scaling->was_slowed_much = lost_share > MAX_LIGHT_COST ||
				   (double)span->cost_ns > MAX_LIGHT_COST * (double)span->target_ns;
	scaling->last = *span;
	scaling->is_following = false;
	scaling->covered_ns += (double)span->span_ns;
	scaling->represented_ns += (double)span->span_ns;
	scaling->traced_hits += span->hits;
	scaling->traced_cpu_ns += span->hits ? span->target_ns : 0;
	scaling->hits = scaling->hits * memory + (double)span->hits;
	scaling->work_ns = scaling->work_ns * memory + work_of(span);
	workers_end_traced_span(&scaling->workers, span->target_ns - span->sampling_ns);
	progress_end_window(&scaling->progress, span->target_ns - span->sampling_ns,
			    (u64)work_of(span), span->hits);
	if (scaling->workers.all.count > MAX_WORKERS)
		forget_workers(scaling);
}

/* Counters give a result only after a pause, so the next one makes up for what was missing. */
void window_scaling_end_window(struct window_scaling *scaling)
{
	const struct pause *pause = &scaling->pause;

	loop_counters_end_window(&scaling->counters, &scaling->workers, pause);

	struct counted_hits counted = workers_counted_hits(&scaling->workers);
	double hits = counted.all;

	if (hits) {
		log_debug("counters tell of %.0f hits between windows, and samples of %.0f", hits,
			  pause->sampled_hits);
		scaling->owed_hits += hits - pause->assumed_hits;
		scaling->uncertain_hits -= scaling->counted_rate ? 0 : pause->uncertain_hits;
		scaling->uncertain_ns -= scaling->counted_rate ? 0 : pause->uncertain_work_ns;
		scaling->is_following = true;
		scaling->counts_few = counted.by_likeness > MAX_SHARE_BY_LIKENESS * hits;
	} else if (scaling->counted_rate) {
		loop_counters_deinit(&scaling->counters);
	}
	scaling->counted_rate = hits ? hits / fmax(pause->work_ns, 1) : 0;
	scaling->pause = (struct pause){0};
	workers_end_window(&scaling->workers);
}

void window_scaling_weigh_pause(struct window_scaling *scaling, struct cost_record *span)
{
	u64 cpu_ns = span->target_ns - span->sampling_ns;
	/* On a busy machine, probes can take most of a pause to detach and attach. */
	double work_ns = work_of(span);
	struct unseen_hits unseen = progress_end_pause(&scaling->progress, cpu_ns);
	struct worker_mix mix = workers_mix(&scaling->workers, unseen.recovery_ns);
	struct pause *pause = &scaling->pause;

	unseen.count *= mix.factor;
	unseen.may_be_low |= mix.may_be_low;
	if (!scaling->was_slowed_much) {
		unseen.count = work_ns * scaling->hits / fmax(scaling->work_ns, 1);
		unseen.may_be_low = false;
	}

	double assumed = scaling->counted_rate ? workers_follow(&scaling->workers, cpu_ns,
								scaling->counted_rate * work_ns,
								unseen.familiar_share)
					       : unseen.count;
	bool is_uncertain = unseen.may_be_low && !scaling->counted_rate;

	workers_end_paused_span(&scaling->workers, cpu_ns);
	/* Probes still trap while they detach and attach, which is no part of a window. */
	loop_counters_drop_snapshots(&scaling->counters);
	pause->work_ns += work_ns;
	pause->uncertain_work_ns += unseen.may_be_low ? work_ns : 0;
	pause->sampled_hits += unseen.count;
	pause->assumed_hits += assumed;
	pause->uncertain_hits += unseen.may_be_low ? unseen.count : 0;

	double due = assumed + scaling->owed_hits;
	double hits = scaling->last.hits ? fmax(due, 0) : 0;

	scaling->owed_hits = due - hits;
	scaling->estimated_hits += hits;
	scaling->estimated_ns += work_ns;
	scaling->uncertain_hits += is_uncertain ? unseen.count : 0;
	scaling->uncertain_ns += is_uncertain ? work_ns : 0;
	span->weight = hits / (double)(scaling->last.hits ?: 1);
	scaling->covered_ns += (double)span->span_ns;
	scaling->represented_ns += span->weight * (double)scaling->last.span_ns;
	/* A window's durations hold its probes' cost, so only their share of time carries over. */
	span->time_weight =
		fmin(span->weight, (double)span->span_ns / (scaling->last.span_ns ?: 1));
}

/* The counters have moved on meanwhile, by an amount that is of no pause. */
void window_scaling_skip(struct window_scaling *scaling)
{
	progress_drop_span(&scaling->progress);
	forget_workers(scaling);
	scaling->pause = (struct pause){0};
}

bool window_scaling_is_uncertain(const struct window_scaling *scaling)
{
	/* A window without hits has nothing to multiply, so its pause is still owed. */
	return scaling->uncertain_hits + fmax(scaling->owed_hits, 0) >
		       MAX_UNCERTAIN_SHARE * scaling->estimated_hits ||
	       scaling->uncertain_ns > MAX_UNCERTAIN_TIME * scaling->estimated_ns;
}

u64 window_scaling_small_basis(const struct window_scaling *scaling)
{
	bool is_small = scaling->counted_rate ? scaling->counts_few
					      : scaling->traced_cpu_ns < LEAST_SURE_BASIS;
	bool is_mostly_estimated = scaling->estimated_hits > (double)scaling->traced_hits;

	return is_small && is_mostly_estimated ? scaling->traced_cpu_ns : 0;
}
