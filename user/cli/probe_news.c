#include "cli/probe_news.h"

#include "cli/outputs.h"
#include "features/heap/events.h"

#define LEAST_JUDGED_TIME (40 * NS_PER_MS)

static bool is_news(bool is_so, bool *is_told, struct status_line *line)
{
	if (!is_so || *is_told)
		return false;
	status_line_clear(line);
	*is_told = true;
	return true;
}

void tell_probe_news(struct probe_news *news, const struct results *results, double limit,
		     struct status_line *line)
{
	struct probe_costs now = results->probe_costs, before = news->costs;
	struct probe_costs latest = {now.cost_ns - before.cost_ns, now.target_ns - before.target_ns,
				     .on_ns = now.on_ns - before.on_ns,
				     .uncertain_work_ns =
					     now.uncertain_work_ns - before.uncertain_work_ns};

	if (is_news(now.off_ns && limit && run_alloc_modes(&results->run) != ALLOC_SAMPLED,
		    &news->of_windows, line))
		say("Tracing in windows from here on, to keep within --max-overhead %g, so figures "
		    "are estimates%s",
		    100 * limit,
		    run_alloc_modes(&results->run) ? " and leaks cannot be found" : "");
	if (latest.on_ns < LEAST_JUDGED_TIME)
		return;
	news->costs = now;
	if (is_news(!limit && !now.off_ns && overhead_is_notable(&latest), &news->of_overhead,
		    line))
		warn_of_overhead(results, &latest);
	if (is_news(results->probe_costs.has_detached, &news->of_shedding, line))
		say("The hottest functions are timed no more, to keep within --max-overhead %g",
		    100 * limit);
}
