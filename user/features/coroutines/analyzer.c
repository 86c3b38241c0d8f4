#include "features/coroutines/coroutines.h"

static struct coroutine_row *row_for(struct coroutines *coroutines, const struct catalog *catalog,
				     u32 frame_id)
{
	u64 known = map_get(&coroutines->by_frame, frame_id);

	if (!known) {
		const struct frame *frame = catalog_frame(catalog, frame_id);
		const u32 key[] = {frame->name, frame->file, frame->line};
		const struct coroutine_row *row = keyed_vec_get(&coroutines->rows, key, {frame_id});

		known = row - coroutines->rows.items + 1;
		map_put(&coroutines->by_frame, frame_id, known);
	}
	return &coroutines->rows.items[known - 1];
}

static void add_to_row(struct coroutine_row *row, enum coroutine_sum sum, u64 amount)
{
	add_to(&row->sums[sum], amount);
	add_to(&row->window[sum], amount);
}

static void add_run(struct coroutines *coroutines, const struct catalog *catalog,
		    struct coroutine_row *row, const struct event *run)
{
	struct details details;

	decode_details(run, &details);

	u64 own_ns = self_time_of(run, &details);
	u64 longest = event_is_listed(run) ? own_ns : detail_amount(&details, DETAIL_LONGEST_NS);

	add_to_row(row, SUM_EXEC, own_ns);
	add_to_row(row, SUM_RUNS, sample_count(run));
	add_to_row(row, SUM_WAKE_DELAY, detail_amount(&details, DETAIL_WAKE_DELAY_NS));
	row->run_max_ns = max_u64(row->run_max_ns, longest);
	row->exec_max_ns =
		max_u64(row->exec_max_ns,
			add_saturating(detail_amount(&details, DETAIL_EARLIER_EXEC_NS), longest));
	for (u32 at = catalog_stack(catalog, run->stack).caller; at;
	     at = catalog_stack(catalog, at).caller)
		add_to_row(row_for(coroutines, catalog, catalog_stack(catalog, at).frame),
			   SUM_CHILDREN_EXEC, own_ns);
}

static struct stall_sum *stall_sum_for(struct stalls *stalls, u32 location, u32 stack)
{
	const u32 key[] = {location, stack};

	return keyed_vec_get(&stalls->sums, key, {location, stack});
}

static void add_stall(struct stalls *stalls, struct stall_sum more)
{
	struct stall_sum *sum = stall_sum_for(stalls, more.location, more.stack);

	add_to(&sum->count, more.count);
	add_to(&sum->total_ns, more.total_ns);
	sum->max_ns = max_u64(sum->max_ns, more.max_ns);
}

/* A run or a stall. One whose own time is less than `least_ns` is left out. */
static void take_stall(struct stalls *stalls, const struct catalog *catalog,
		       const struct event *event, u64 least_ns)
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
		*stall_sum_for(stalls, stalls->without_last_run.location, 0) =
			stalls->without_last_run;
	stalls->last_run = *event;
	stalls->last_run.payload = NULL;
	if (event->kind == EVENT_RUN) {
		stalls->without_last_run = *stall_sum_for(stalls, stack.frame, 0);
		stack.caller = 0; /* those are its ancestors */
	}
	add_stall(stalls, (struct stall_sum){stack.frame, stack.caller, 1, own_ns, own_ns});
}

static void add_census(struct coroutines *coroutines, struct coroutine_row *row,
		       const struct event *census)
{
	u64 key = pair_key(census->pid, row - coroutines->rows.items) +
		  census->source * 0x9e3779b97f4a7c15;
	u64 before = map_get(&coroutines->census, key), now = min_u64(census->value, UINT32_MAX);

	row->live += now - (before ? before - 1 : 0);
	row->is_counted = true;
	row->has_older = census->flags & CENSUS_HAS_OLDER;
	if (now)
		map_put(&coroutines->census, key, now + 1);
	else
		map_remove(&coroutines->census, key);
}

static void add_await(struct coroutines *coroutines, struct await_row more)
{
	const u32 key[] = {more.location, more.site, more.reason, more.chain};
	struct await_row *row = keyed_vec_get(&coroutines->awaits, key,
					      {more.location, more.site, more.reason, more.chain});

	add_to(&row->count, more.count);
	add_to(&row->wait_ns, more.wait_ns);
}

static void add_cost(struct coroutines *coroutines, const struct event *cost)
{
	struct window_weights weights = window_weights(cost);

	vec_for_each(row, &coroutines->rows) {
		for (enum coroutine_sum sum = 0; sum < COROUTINE_SUMS; sum++) {
			double weight = sum < SUM_RUNS ? weights.time : weights.count;

			if (cost->flags & PROBES_WERE_OFF) {
				add_to(&row->sums[sum],
				       scaled_amount(row->last_window[sum], weight));
			} else {
				row->last_window[sum] = row->window[sum];
				row->window[sum] = 0;
			}
		}
	}
}

static void take(void *state, struct results *results, const struct event *event)
{
	struct coroutines *coroutines = state;
	const struct catalog *catalog = &results->catalog;
	struct stack stack = catalog_stack(catalog, event->stack);

	if (event->kind == EVENT_PROBE_COST) {
		add_cost(coroutines, event);
		return;
	}
	if (event->kind == EVENT_RUN || event->kind == EVENT_STALL)
		take_stall(&coroutines->stalls, catalog, event, stall_threshold(results));
	if (event->kind == EVENT_AWAIT)
		add_await(
			coroutines,
			(struct await_row){stack.frame, catalog_stack(catalog, stack.caller).frame,
					   event->text, catalog_stack(catalog, stack.caller).caller,
					   event->flags & AWAIT_GOES_ON ? 0 : sample_count(event),
					   event->value});
	if (event->kind == EVENT_STALL || event->kind == EVENT_AWAIT)
		return;

	struct coroutine_row *row = row_for(coroutines, catalog, stack.frame);

	row->runtime = event->text;
	if (event->kind == EVENT_RUN) {
		add_run(coroutines, catalog, row, event);
	} else if (event->kind == EVENT_CENSUS) {
		add_census(coroutines, row, event);
	} else if (life_event_of(event) < LIFE_EVENT_LIMIT) {
		add_to_row(row, SUM_LIFE + life_event_of(event), sample_count(event));
		add_to_row(row, SUM_WALL, event->value);
	}
}

static void append(void *state, const struct catalog *catalog, const void *later)
{
	struct coroutines *coroutines = state;
	const struct coroutines *more = later;

	vec_for_each(added, &more->rows) {
		struct coroutine_row *row = row_for(coroutines, catalog, added->frame);

		for (enum coroutine_sum sum = 0; sum < COROUTINE_SUMS; sum++)
			row->sums[sum] += added->sums[sum];
		row->runtime = added->runtime;
		row->exec_max_ns = max_u64(row->exec_max_ns, added->exec_max_ns);
		row->run_max_ns = max_u64(row->run_max_ns, added->run_max_ns);
		row->live = added->live;
		row->is_counted = added->is_counted;
		row->has_older = added->has_older;
	}
	vec_for_each(added, &more->awaits)
		add_await(coroutines, *added);
	vec_for_each(added, &more->stalls.sums)
		add_stall(&coroutines->stalls, *added);
}

/* Only the live counts and the last window of probes. */
static void carry_over(void *state, const struct catalog *catalog, const void *earlier_state)
{
	struct coroutines *coroutines = state;
	const struct coroutines *earlier = earlier_state;

	vec_for_each(old, &earlier->rows) {
		struct coroutine_row *row = row_for(coroutines, catalog, old->frame);

		*row = *old;
		memset(row->sums, 0, sizeof(row->sums));
		row->exec_max_ns = row->run_max_ns = 0;
	}
	map_for_each(slot, &earlier->census)
		map_put(&coroutines->census, slot->key, slot->value);
}

static void deinit(void *state)
{
	struct coroutines *coroutines = state;

	keyed_vec_deinit(&coroutines->rows);
	map_deinit(&coroutines->by_frame);
	map_deinit(&coroutines->census);
	keyed_vec_deinit(&coroutines->awaits);
	keyed_vec_deinit(&coroutines->stalls.sums);
}

static bool is_empty(const void *coroutines)
{
	return !((const struct coroutines *)coroutines)->rows.count;
}

static void scale(void *state, double factor)
{
	struct coroutines *coroutines = state;

	vec_for_each(row, &coroutines->rows)
		for (size_t i = 0; i < COROUTINE_SUMS; i++)
			scale_up(&row->sums[i], factor);
	vec_for_each(row, &coroutines->awaits) {
		scale_up(&row->count, factor);
		scale_up(&row->wait_ns, factor);
	}
}

const struct analyzer coroutines_analyzer = {
	sizeof(struct coroutines),
	KIND_BIT(EVENT_RUN) | KIND_BIT(EVENT_STALL) | KIND_BIT(EVENT_COROUTINE) |
		KIND_BIT(EVENT_AWAIT) | KIND_BIT(EVENT_CENSUS) | KIND_BIT(EVENT_PROBE_COST),
	take,
	.deinit = deinit,
	.is_empty = is_empty,
	.carry_over = carry_over,
	.append = append,
	.scale = scale,
};
