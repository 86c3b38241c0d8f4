/* What the probes of all features cost the target, from EVENT_PROBE_COST. */
#pragma once

#include "model/event.h"

struct results;

struct probe_costs {
	u64 cost_ns, target_ns, hits;
	u64 on_ns, off_ns;
	u64 uncertain_work_ns; /* the part of target_ns - cost_ns that may be cost too */
	bool has_detached;     /* some functions were detached, for --max-overhead */
};

/* It ignores the events that are not about probes. */
void probe_costs_take(struct probe_costs *costs, const struct event *cost);
void probe_costs_add(struct probe_costs *costs, struct probe_costs more);

/* The probes were detached at times, so the figures that come from them are estimates. */
static inline bool probes_were_off(const struct probe_costs *costs)
{
	return costs->off_ns;
}

/* As a share of the target's CPU time. */
static inline double probe_overhead(const struct probe_costs *costs)
{
	return (double)min_u64(costs->cost_ns, costs->target_ns) / (double)(costs->target_ns ?: 1);
}

/* How many times as much CPU time its work took. 0 if that is not known. */
static inline double probe_slowdown(const struct probe_costs *costs)
{
	return probe_overhead(costs) < 1 ? 1 / (1 - probe_overhead(costs)) : 0;
}

static inline bool slowdown_is_lower_bound(const struct probe_costs *costs)
{
	return costs->uncertain_work_ns >
	       (costs->target_ns - min_u64(costs->cost_ns, costs->target_ns)) / 2;
}

/* Whether the user should be warned. A target that mostly sleeps feels little of its CPU time. */
bool overhead_is_notable(const struct probe_costs *costs);
/* Such as "about 18 times slower" or "about 3.5% slower". The caller frees it. */
char *describe_slowdown(const struct probe_costs *costs);
/* A warning with its remedy. `costs` may be of a part of the run. The caller frees it. */
char *describe_overhead(const struct results *results, const struct probe_costs *costs);
