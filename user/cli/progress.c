#include "cli/progress.h"

#include "cli/outputs.h"

#define LEAST_JUDGED_TIME (40 * NS_PER_MS)

/* Each is given once. */
struct warnings {
	struct probe_costs costs; /* at the last look */
	bool of_overhead, of_windows, of_detaching;
};

static bool is_due(bool applies, bool *was_given, struct status_line *line)
{
	if (!applies || *was_given)
		return false;
	status_line_clear(line);
	return *was_given = true;
}

/* `limit` is that of --max-overhead, or 0. */
static void warn_of_probes(struct warnings *warnings, const struct results *results, double limit,
			   struct status_line *line)
{
	struct probe_costs now = results->probe_costs, before = warnings->costs;
	struct probe_costs latest = {now.cost_ns - before.cost_ns, now.target_ns - before.target_ns,
				     .on_ns = now.on_ns - before.on_ns,
				     .uncertain_work_ns =
					     now.uncertain_work_ns - before.uncertain_work_ns};
	struct remarks remarks;

	if (is_due(now.off_ns && limit, &warnings->of_windows, line)) {
		remarks_init(&remarks, results);
		if (!remarks.expects_windows)
			say("Tracing in windows from here on, to keep within --max-overhead %g, so "
			    "figures are estimates%s",
			    100 * limit, buffer_string(&remarks.window_caveat));
		remarks_deinit(&remarks);
	}
	if (latest.on_ns < LEAST_JUDGED_TIME)
		return;
	warnings->costs = now;
	if (is_due(!limit && !now.off_ns && overhead_is_notable(&latest), &warnings->of_overhead,
		   line))
		warn_of_overhead(results, &latest);
	if (is_due(now.has_detached, &warnings->of_detaching, line))
		say("The hottest functions are timed no more, to keep within --max-overhead %g",
		    100 * limit);
}

/* The caller frees it. */
static char *describe_progress(const struct results *results, bool is_brief)
{
	u64 samples = results->samples.total.count, lost = results_lost(results);
	auto_free char *slowdown = describe_slowdown(&results->probe_costs);

	if (run_has_probes(&results->run, NULL))
		return xasprintf(is_brief ? "%s probe hits" : "%s probe hits, the target is %s%s",
				 format_count(results->probe_costs.hits).text, slowdown,
				 lost ? ", and some lost" : "");
	if (!results->run.frequency_hz) {
		SCOPED(remarks) remarks;

		remarks_init(&remarks, results);
		return xstrdup(buffer_string(&remarks.progress));
	}
	if (!samples && !is_brief)
		return xstrdup("no samples yet: the target is idle");
	return xasprintf(
		is_brief ? "%s samples" : "%s samples, %.2f cores, %s of stacks complete%s%s%s",
		format_count(samples).text,
		(double)results->samples.total.amount / (double)(run_duration(&results->run) ?: 1),
		format_share(results->quality.stack_ends[STACK_COMPLETE], samples).text,
		lost ? ", " : "", lost ? format_count(lost).text : "", lost ? " lost" : "");
}

void follow_run(struct session *session, bool may_draw)
{
	const struct results *results = &session->stream->results;
	struct status_line line = {.is_shared = session->target->command};
	struct warnings warnings = {0};

	while (live_step(session->live)) {
		warn_of_probes(&warnings, results, session->target->collector.probes.max_overhead,
			       &line);
		/* Nothing more can be saved. A command runs on, as it may be hard to repeat. */
		if (session->stream->has_failed && !session->target->command)
			collector_stop(session->collector);
		if (!may_draw || !status_line_is_due(&line))
			continue;

		auto_free char *progress = describe_progress(results, line.is_shared);

		status_line_draw(&line, line.is_shared ? "[%.0f s, %s]" : "%.1f s, %s",
				 (double)run_duration(&results->run) / 1e9, progress);
	}
	status_line_clear(&line);
	if (live_has_passed_cap(session->live))
		say("Warning: " STOPPED_FOR_CAP);
}
