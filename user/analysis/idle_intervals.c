#include "analysis/results.h"

void scale_for_idle_intervals(struct results *results)
{
	struct probe_costs *costs = &results->probe_costs;
	u64 idle = min_u64(costs->on_ns, results->run.unsampled_ns);
	double scale = run_scale(&results->run);

	if (!results->run.unsampled_ns)
		return;
	costs->on_ns -= idle;
	add_to(&costs->off_ns, idle);
	profile_scale(&results->samples, scale);
	profile_scale(&results->weighed, scale);
	for (size_t i = 0; features[i]; i++)
		if (analyzers[i] && analyzers[i]->scale)
			analyzers[i]->scale(results->sums.of[i], scale);
}

char *describe_idle_intervals(const struct run *run)
{
	u64 duration = run_duration(run);

	if (!run->unsampled_ns)
		return NULL;
	if (run->unsampled_ns >= duration)
		return xstrdup("the daemon rested all this time; widen the range");
	return xasprintf(
		"the daemon sampled %s of the time, so totals are estimates, scaled by %.4g",
		format_share(duration - run->unsampled_ns, duration).text, run_scale(run));
}
