#include "features/coroutines/stalls.h"

static struct stall_sum *sum_for(struct stalls *stalls, u32 location, u32 stack)
{
	u64 known = map_get(&stalls->by_stack, pair_key(location, stack));

	if (!known) {
		vec_push(&stalls->sums, {location, stack});
		known = stalls->sums.count;
		map_put(&stalls->by_stack, pair_key(location, stack), known);
	}
	return &stalls->sums.items[known - 1];
}

static void add_sum(struct stalls *stalls, struct stall_sum more)
{
	struct stall_sum *sum = sum_for(stalls, more.location, more.stack);

	sum->count = add_saturating(sum->count, more.count);
	sum->total_ns = add_saturating(sum->total_ns, more.total_ns);
	sum->max_ns = max_u64(sum->max_ns, more.max_ns);
}

void stalls_take(struct stalls *stalls, const struct catalog *catalog, const struct event *event,
		 u64 least_ns)
{
	struct stack stack = catalog_stack(catalog, event->stack);
	struct details details;

	if (!event_is_listed(event) || event->value < least_ns)
		return;
	decode_details(event, &details);

	u64 own_ns = self_time_of(event, &details);

	if (own_ns < least_ns)
		return;
	if (is_stall_of(event, &stalls->last_run))
		*sum_for(stalls, stalls->without_last_run.location, 0) = stalls->without_last_run;
	stalls->last_run = *event;
	stalls->last_run.payload = NULL;
	if (event->kind == EVENT_RUN) {
		stalls->without_last_run = *sum_for(stalls, stack.frame, 0);
		stack.caller = 0; /* those are its ancestors */
	}
	add_sum(stalls, (struct stall_sum){stack.frame, stack.caller, 1, own_ns, own_ns});
}

void stalls_append(struct stalls *stalls, const struct stalls *more)
{
	vec_for_each(sum, &more->sums)
		add_sum(stalls, *sum);
}

void stalls_deinit(struct stalls *stalls)
{
	vec_deinit(&stalls->sums);
	map_deinit(&stalls->by_stack);
}
