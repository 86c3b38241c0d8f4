#include "collect/source.h"

#include "planner/hook_plan.h"

#define TRIGGER_ORDER 100 /* last, so that a trigger fires before the others at its site */

void use_plan(struct source_needs *needs, struct plan_use use)
{
	struct plan_use *plans = needs->probes.plans;
	size_t at = needs->probes.plan_count++;

	for (; at && plans[at - 1].type->order > use.type->order; at--)
		plans[at] = plans[at - 1];
	plans[at] = use;
	plans[at].feature = needs->feature;
	needs->probes.may_probe_returns |= use.type->may_probe_returns;
	needs->has_probes |= !use.type->is_auxiliary;
}

static bool plan_start(const struct file_planning *planning, struct error *error)
{
	plan_triggers(planning->plan, planning->binary, planning->matches, SITE_STARTS);
	return true;
}

static bool plan_stop(const struct file_planning *planning, struct error *error)
{
	plan_triggers(planning->plan, planning->binary, planning->matches, SITE_STOPS);
	return true;
}

struct source_needs source_needs(const struct collector_options *options)
{
	static const struct plan_type start = {TRIGGER_ORDER, true, .plan = plan_start},
				      stop = {TRIGGER_ORDER, true, .plan = plan_stop};
	const struct probe_request *request = &options->probes;
	struct source_needs needs = {.drain_interval = options->max_delay_ns};

	for (; features[needs.feature]; needs.feature++) {
		const struct source *source = features[needs.feature]->source;

		if (source && source->configure)
			needs.used |= source->configure(options, &needs) << needs.feature;
	}
	needs.feature = MAX_FEATURES;
	if (request->start_at.count)
		use_plan(&needs, (struct plan_use){&start, NULL, "--start-at", &request->start_at});
	if (request->stop_at.count)
		use_plan(&needs, (struct plan_use){&stop, NULL, "--stop-at", &request->stop_at});
	if (run_has_traces(&needs.run))
		needs.drain_interval = 0;
	return needs;
}

void explain_if_empty(struct source_needs *needs, int rank, const char *text)
{
	if (rank < needs->if_empty_rank)
		return;
	needs->if_empty = text;
	needs->if_empty_rank = rank;
}
