#include "analysis/probe_costs.h"

#include "analysis/results.h"
#include "model/details.h"

#define NOTABLE_OVERHEAD 0.1
#define NOTABLE_DELAY 0.02 /* a share of the time that has passed */

void probe_costs_add(struct probe_costs *costs, struct probe_costs more)
{
	add_to(&costs->cost_ns, more.cost_ns);
	add_to(&costs->target_ns, more.target_ns);
	add_to(&costs->hits, more.hits);
	add_to(&costs->on_ns, more.on_ns);
	add_to(&costs->off_ns, more.off_ns);
	add_to(&costs->uncertain_work_ns, more.uncertain_work_ns);
	costs->has_detached |= more.has_detached;
}

void probe_costs_take(struct probe_costs *costs, const struct event *cost)
{
	struct details details;

	costs->has_detached |= cost->kind == EVENT_TAKEN_OFF;
	if (cost->kind != EVENT_PROBE_COST)
		return;
	decode_details(cost, &details);

	u64 target_ns = detail_amount(&details, DETAIL_TARGET_NS);
	struct probe_costs more = {cost->value, target_ns, detail_amount(&details, DETAIL_HITS)};

	*(cost->flags & PROBES_WERE_OFF ? &more.off_ns : &more.on_ns) = cost->count;
	if (cost->flags & COST_MAY_BE_LOW)
		more.uncertain_work_ns = target_ns - min_u64(cost->value, target_ns);
	probe_costs_add(costs, more);
}

bool overhead_is_notable(const struct probe_costs *costs)
{
	return probe_overhead(costs) > NOTABLE_OVERHEAD &&
	       (double)costs->cost_ns >
		       NOTABLE_DELAY * (double)add_saturating(costs->on_ns, costs->off_ns);
}

char *describe_slowdown(const struct probe_costs *costs)
{
	double slowdown = probe_slowdown(costs);
	const char *hedge = slowdown_is_lower_bound(costs) ? "at least" : "about";

	if (!costs->cost_ns)
		return xstrdup("no slower");
	if (!slowdown)
		return xstrdup("many times slower");
	if (slowdown < 2)
		return xasprintf(
			"%s %s slower", hedge,
			format_share(costs->cost_ns, costs->target_ns - costs->cost_ns).text);
	return xasprintf("%s %.*f times slower", hedge, slowdown < 10, slowdown);
}

char *describe_overhead(const struct results *results, const struct probe_costs *costs)
{
	auto_free char *slowdown = describe_slowdown(costs);
	bool is_limited =
		probes_were_off(&results->probe_costs) || results->probe_costs.has_detached;
	const char *advice = is_limited ? "a lower --max-overhead costs less" : NULL;

	for_each_feature(feature)
		if (!advice && feature->analyzer && feature->analyzer->advise_on_overhead)
			advice = feature->analyzer->advise_on_overhead(&results->run);
	return xasprintf("the probes make the target %s, and inflate short times; %s", slowdown,
			 advice ?: "--max-overhead bounds that");
}
