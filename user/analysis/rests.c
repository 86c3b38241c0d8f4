#include "analysis/rests.h"

static void scale_up(u64 *amount, double scale)
{
	*amount = scaled_amount(*amount, scale);
}

static void scale_profile(struct profile *profile, double scale)
{
	profile->total.amount = 0;
	vec_for_each(entry, &profile->entries) {
		scale_up(&entry->weight.amount, scale);
		profile->total.amount = add_saturating(profile->total.amount, entry->weight.amount);
	}
}

static void scale_weight(struct weight *weight, double scale)
{
	scale_up(&weight->count, scale);
	scale_up(&weight->amount, scale);
}

static void add_unseen(u64 *unseen, u64 seen, double scale)
{
	*unseen = scaled_amount(add_saturating(*unseen, seen), scale) - min_u64(seen, INT64_MAX);
}

static void scale_traces(struct results *results, double scale)
{
	struct probe_costs *costs = &results->calls.costs;
	u64 rested = min_u64(costs->on_ns, results->run.rested_ns);

	costs->on_ns -= rested;
	costs->off_ns = add_saturating(costs->off_ns, rested);
	vec_for_each(row, &results->calls.rows) {
		add_unseen(&row->unseen.calls, row->seen.calls, scale);
		add_unseen(&row->unseen.total_ns, row->seen.total_ns, scale);
		add_unseen(&row->unseen.self_ns, row->seen.self_ns, scale);
	}
	vec_for_each(row, &results->coroutines.rows)
		for (size_t i = 0; i < COROUTINE_SUMS; i++)
			scale_up(&row->sums[i], scale);
	vec_for_each(row, &results->coroutines.awaits) {
		scale_up(&row->count, scale);
		scale_up(&row->wait_ns, scale);
	}
}

void scale_for_rests(struct results *results)
{
	double scale = run_scale(&results->run);

	if (!results->run.rested_ns)
		return;
	scale_profile(&results->cpu, scale);
	scale_profile(&results->wall, scale);
	scale_profile(&results->waits.woken, scale);
	for (enum wait_kind kind = 0; kind < WAIT_KIND_LIMIT; kind++)
		scale_profile(&results->waits.by_kind[kind], scale);
	for (enum stack_end end = 0; end < STACK_END_LIMIT; end++)
		scale_up(&results->quality.wait_ends[end], scale);
	scale_up(&results->idle_ns, scale);
	scale_traces(results, scale);
	vec_for_each(entry, &results->heap.entries)
		scale_weight(&entry->sums.allocated, scale);
	for (size_t i = 0; i < ARRAY_SIZE(results->heap.sizes); i++)
		scale_weight(&results->heap.sizes[i], scale);
	results->heap.profiles->as_of = 0;
}

char *describe_rests(const struct run *run)
{
	u64 duration = run_duration(run);

	if (!run->rested_ns)
		return NULL;
	if (run->rested_ns >= duration)
		return xstrdup("the daemon rested all this time; widen the range");
	return xasprintf(
		"the daemon sampled %s of the time, so totals are estimates, scaled by %.4g",
		format_share(duration - run->rested_ns, duration).text, run_scale(run));
}
