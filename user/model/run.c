#include "model/run.h"

#include <signal.h>
#include <string.h>

#include "base/ranges.h"
#include "base/vec.h"
#include "model/event.h"

#define SIGNALLED 128 /* and the signal's number */
#define TIMED_OUT 124 /* by timeout(1) */

u32 run_modes(const struct run *run, const struct feature *feature)
{
	const struct event_schema *schema = feature->events;

	if (!schema || schema->modes_field)
		return schema ? run->feature_fields[schema->modes_field] : 0;
	return !!(run->feature_flags & schema->header_flag) != schema->flag_means_absent;
}

void run_set_modes(struct run *run, const struct feature *feature, u32 modes)
{
	const struct event_schema *schema = feature->events;

	if (!schema)
		return;
	if (schema->modes_field)
		run->feature_fields[schema->modes_field] = modes;
	else if (!!modes != schema->flag_means_absent)
		run->feature_flags |= schema->header_flag;
	else
		run->feature_flags &= ~schema->header_flag;
}

bool run_has_probes(const struct run *run, const struct feature *feature)
{
	for_each_feature(each)
		if ((!feature || each == feature) && each->events &&
		    run_modes(run, each) & each->events->probed_modes)
			return true;
	return false;
}

/* Whether it has recorded a feature with a kind of event that has such traits. */
static bool has_type(const struct run *run, u32 traits, bool must_reach_back)
{
	for (const struct event_type *type = event_types; type < event_types + EVENT_KIND_LIMIT;
	     type++)
		if (type->feature && (type->traits & traits) && (type->reach || !must_reach_back) &&
		    run_has(run, type->feature))
			return true;
	return false;
}

bool run_has_profile(const struct run *run)
{
	return has_type(run, HAS_CALL_STACK, false);
}

bool run_has_traces(const struct run *run)
{
	return has_type(run, IS_TRACED, false);
}

bool run_reaches_back(const struct run *run)
{
	return run->is_whole_host || run->has_gaps || has_type(run, HAS_THREAD, true);
}

static u32 if_same(u32 a, u32 b)
{
	return a == b ? a : 0;
}

static void widen(struct run *merged, const struct run *run)
{
	/* Without a start, there is no telling whether it overlaps the others. */
	merged->lacks_duration |= run->lacks_duration || !run->start_time || !merged->start_time;
	/* One's gap may be covered by the other. */
	merged->lacks_duration |= (run->has_gaps || merged->has_gaps) &&
				  run->start_time < merged->end_time &&
				  merged->start_time < run->end_time;
	if (run->start_time && (!merged->start_time || run->start_time < merged->start_time)) {
		merged->start_time = run->start_time;
		merged->start_monotonic = run->start_monotonic;
	}
	merged->end_time = max_u64(merged->end_time, run->end_time);
	merged->frequency_hz = if_same(merged->frequency_hz, run->frequency_hz);
	merged->is_command &= run->is_command;
	for_each_feature(feature)
		run_set_modes(merged, feature,
			      run_modes(merged, feature) | run_modes(run, feature));
	for (size_t i = 0; i < MAX_HEADER_FIELDS; i++)
		merged->feature_fields[i] |= run->feature_fields[i];
	merged->has_gaps |= run->has_gaps;
	merged->slower_than_ns = max_u64(merged->slower_than_ns, run->slower_than_ns);
	merged->is_whole_host |= run->is_whole_host;
	merged->target = if_same(merged->target, run->target);
	merged->sampler = if_same(merged->sampler, run->sampler);
	merged->host = if_same(merged->host, run->host);
	merged->boot_id = if_same(merged->boot_id, run->boot_id);
	merged->kernel = if_same(merged->kernel, run->kernel);
	merged->lacks_timeline |= run->lacks_timeline;
}

/* The part of the time from `from` to `to` that no run covers. */
static u64 unrecorded(const struct run *runs, size_t count, u64 from, u64 to)
{
	auto_vec VEC(struct range) spans = {0};
	u64 sum = 0, covered_until = from;

	for (const struct run *run = runs; run < runs + count; run++) {
		vec_push(&spans, {min_u64(run->start_time, to), run->end_time});
		if (from <= run->start_time && run->end_time <= to)
			add_to(&sum, run->unrecorded_ns);
	}
	vec_sort(&spans, compare_leading_u64);
	vec_for_each(span, &spans) {
		add_to(&sum, span->start - min_u64(span->start, covered_until));
		covered_until = max_u64(covered_until, span->end);
	}
	return add_saturating(sum, to - min_u64(to, covered_until));
}

/* A merged file does not say where its gaps are, so only all of it has a known duration. */
static bool hides_gaps(const struct run *run, u64 from, u64 to, size_t run_count)
{
	bool overlaps = from <= run->end_time && run->start_time < to;
	bool is_cut = from > run->start_time || to < run->end_time;

	return run->unrecorded_ns && overlaps && (is_cut || run_count > 1);
}

struct run runs_merged(const struct run *runs, size_t count, u64 from, u64 to)
{
	struct run merged = count ? *runs : (struct run){0};

	merged.truncated = false;
	merged.series = 0;
	for (size_t i = 0; i < count; i++) {
		if (i)
			widen(&merged, &runs[i]);
		merged.has_series |= runs[i].series;
		merged.truncated |= runs[i].truncated && to > runs[i].end_time;
		merged.lacks_duration |= hides_gaps(&runs[i], from, to, count);
	}
	merged.is_command &= from <= merged.start_time && to >= merged.end_time;
	if (from > merged.start_time) {
		merged.start_monotonic += from - merged.start_time;
		merged.start_time = from;
	}
	merged.end_time = max_u64(merged.start_time, min_u64(merged.end_time, to));
	merged.unrecorded_ns = unrecorded(runs, count, merged.start_time, merged.end_time);
	return merged;
}

static bool is_status_of_stop(int status)
{
	return status == TIMED_OUT || status == SIGNALLED + SIGINT || status == SIGNALLED + SIGTERM;
}

bool command_was_stopped(const struct run *run)
{
	return run->command_ran_on || is_status_of_stop(run->exit_status);
}

bool command_has_failed(const struct run *run)
{
	return run->exit_status && !is_status_of_stop(run->exit_status);
}

char *describe_exit_status(const struct run *run)
{
	const char *name =
		run->exit_status > SIGNALLED ? sigabbrev_np(run->exit_status - SIGNALLED) : NULL;

	return name ? xasprintf("status %u (SIG%s)", run->exit_status, name)
		    : xasprintf("status %u", run->exit_status);
}
