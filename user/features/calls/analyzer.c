#include "features/calls/calls.h"

#include "analysis/build_names.h"
#include "analysis/results.h"

static struct call_row *row_for(struct calls *calls, const struct catalog *catalog, u32 kind,
				u32 frame_id)
{
	u64 known = map_get(&calls->by_frame, pair_key(kind, frame_id));

	if (!known) {
		const struct frame *frame = catalog_frame(catalog, frame_id);
		const u32 key[] = {kind, frame->name, catalog_module(catalog, frame->module)->name};
		const struct call_row *row = keyed_vec_get(&calls->rows, key, {kind, frame_id});

		known = row - calls->rows.items + 1;
		map_put(&calls->by_frame, pair_key(kind, frame_id), known);
	}
	return &calls->rows.items[known - 1];
}

static void add_totals(struct call_totals *totals, struct call_totals more)
{
	add_to(&totals->calls, more.calls);
	add_to(&totals->total_ns, more.total_ns);
	add_to(&totals->self_ns, more.self_ns);
	add_to(&totals->running_ns, more.running_ns);
	add_to(&totals->excess_ns, more.excess_ns);
}

int compare_durations(const void *left, const void *right)
{
	const struct event *a = left, *b = right;

	return COMPARE(b->value, a->value) ?: COMPARE(a->time, b->time) ?: COMPARE(a->tid, b->tid) ?:
	       COMPARE(a->stack, b->stack);
}

static void keep_slowest(struct call_row *row, size_t count)
{
	vec_sort(&row->slowest, compare_durations);
	while (row->slowest.count > count)
		free((void *)row->slowest.items[--row->slowest.count].payload);
	row->slowest_floor = count ? vec_last(&row->slowest)->value : 0;
}

size_t calls_slowest_wanted(const struct calls *calls)
{
	if (!calls->slower_than_ns)
		return FEW_SLOWEST;
	return calls->slow_count <= ALL_SLOWEST ? ALL_SLOWEST : MANY_SLOWEST;
}

/* If it is kept, it becomes the row's last. */
static void note_slow_call(struct calls *calls, struct call_row *row, const struct event *call)
{
	size_t size = event_payload_size(call);

	if (!calls->keeps_slowest || call->value < calls->slower_than_ns)
		return;
	row->slow_count += !!calls->slower_than_ns;
	calls->slow_count += !!calls->slower_than_ns;
	if (call->value < row->slowest_floor)
		return;
	if (row->slowest.count >= 2 * calls_slowest_wanted(calls))
		keep_slowest(row, calls_slowest_wanted(calls));
	vec_push(&row->slowest, *call);
	if (size)
		vec_last(&row->slowest)->payload = memcpy(xmalloc(size), call->payload, size);
}

static void note_sum(const struct calls *calls, struct call_row *row, const struct event *sum,
		     u64 longest_ns)
{
	if (calls->asked_ns && longest_ns >= calls->asked_ns)
		add_to(&row->summed_count,
		       min_u64(sample_count(sum), sum->value / calls->asked_ns));
}

static void take_call(struct calls *calls, struct call_row *row, const struct event *call)
{
	enum call_outcome outcome = call_outcome_of(call);
	/* A first mark ends no frame. */
	bool counts = outcome != CALL_UNTIMED || !is_frame_mark(call);
	struct call_totals totals = {counts ? sample_count(call) : 0};
	struct details details;

	add_to(&row->outcomes[outcome], totals.calls);
	decode_details(call, &details);
	row->is_async |= is_async_call(&details);
	if (outcome != CALL_UNTIMED) {
		u64 recursive_ns = detail_amount(&details, DETAIL_RECURSIVE_NS);
		u64 longest_ns = detail_amount(&details, DETAIL_LONGEST_NS);

		totals.total_ns = call->value - min_u64(call->value, recursive_ns);
		totals.self_ns = self_time_of(call, &details);
		totals.running_ns = running_time_of(call, &details);
		totals.excess_ns = min_u64(call->value, detail_amount(&details, DETAIL_EXCESS_NS));
		row->max_ns =
			max_u64(row->max_ns, event_is_listed(call) ? call->value : longest_ns);
		if (event_is_listed(call))
			note_slow_call(calls, row, call);
		else
			note_sum(calls, row, call, longest_ns);
	}
	if (outcome == CALL_RETURNED || outcome == CALL_UNWOUND)
		histogram_add(&row->durations, totals.calls, call->value);
	else if (outcome == CALL_CUT)
		add_to(&row->cut_ns, totals.total_ns);
	add_totals(&row->seen, totals);
	add_totals(&row->window, totals);
}

/*
 * Any run can be among the longest, and its stall then adds the stack. Only their own time counts,
 * so the time within others is subtracted from the end.
 */
static void take_run(struct calls *calls, struct call_row *row, const struct event *run)
{
	struct event own = *run, *kept = row->slowest.count ? vec_last(&row->slowest) : NULL;
	struct details details;

	decode_details(run, &details);
	own.value = self_time_of(run, &details);
	own.time = event_start(run) + own.value;
	own.payload = NULL;
	if (!event_is_listed(run))
		note_sum(calls, row, run, detail_amount(&details, DETAIL_LONGEST_NS));
	else if (!is_stall_of(&own, &calls->last_run))
		note_slow_call(calls, row, &own);
	else if (kept && is_stall_of(&own, kept))
		*kept = own;
	calls->last_run = own;
}

static struct call_totals scaled_totals(struct call_totals totals, struct window_weights weights)
{
	return (struct call_totals){scaled_amount(totals.calls, weights.count),
				    scaled_amount(totals.total_ns, weights.time),
				    scaled_amount(totals.self_ns, weights.time),
				    scaled_amount(totals.running_ns, weights.time),
				    scaled_amount(totals.excess_ns, weights.time)};
}

static void take_cost(struct calls *calls, const struct event *cost)
{
	struct window_weights weights = window_weights(cost);

	vec_for_each(row, &calls->rows) {
		struct call_totals last = row->last_window;

		if (cost->flags & PROBES_WERE_OFF) {
			add_totals(&row->unseen, scaled_totals(last, weights));
		} else {
			row->last_window = row->window;
			row->window = (struct call_totals){0};
		}
	}
}

static void take(void *state, struct results *results, const struct event *event)
{
	struct calls *calls = state;
	const struct catalog *catalog = &results->catalog;

	/* The states that `top` keeps for each interval list no slow calls. */
	if (!calls->has_started && calls == calls_of(results)) {
		calls->keeps_slowest = true;
		calls->slower_than_ns = results_slower_than(results);
		calls->asked_ns = results->slower_than_ns;
	}
	calls->has_started = true;
	if (event->kind == EVENT_PROBE_COST) {
		take_cost(calls, event);
		return;
	}

	u32 frame = catalog_stack(catalog, event->stack).frame;

	if (event->kind == EVENT_TAKEN_OFF)
		row_for(calls, catalog, EVENT_CALL, frame)->is_detached = true;
	else if (event->kind != EVENT_RUN && event->kind != EVENT_STALL)
		take_call(calls, row_for(calls, catalog, event->kind, frame), event);
	else if (calls->keeps_slowest)
		take_run(calls, row_for(calls, catalog, EVENT_STALL, frame), event);
}

/* Adds all but the slowest. */
static void append(void *calls, const struct catalog *catalog, const void *later)
{
	vec_for_each(added, &((const struct calls *)later)->rows) {
		struct call_row *row = row_for(calls, catalog, added->kind, added->frame);

		add_totals(&row->seen, added->seen);
		add_totals(&row->unseen, added->unseen);
		for (enum call_outcome outcome = 0; outcome < CALL_OUTCOME_LIMIT; outcome++)
			row->outcomes[outcome] += added->outcomes[outcome];
		row->max_ns = max_u64(row->max_ns, added->max_ns);
		row->cut_ns += added->cut_ns;
		row->is_detached |= added->is_detached;
		row->is_async |= added->is_async;
		vec_for_each(bucket, &added->durations.buckets)
			histogram_add(&row->durations, bucket->count, bucket->sum);
	}
}

/* So that it can estimate from the last window. */
static void carry_over(void *calls, const struct catalog *catalog, const void *earlier)
{
	vec_for_each(old, &((const struct calls *)earlier)->rows) {
		if (!old->window.calls && !old->last_window.calls && !old->is_detached)
			continue;

		struct call_row *row = row_for(calls, catalog, old->kind, old->frame);

		row->is_detached = old->is_detached;
		row->is_async = old->is_async;
		row->window = old->window;
		row->last_window = old->last_window;
	}
}

static void deinit(void *state)
{
	struct calls *calls = state;

	vec_for_each(row, &calls->rows) {
		keep_slowest(row, 0);
		vec_deinit(&row->slowest);
		histogram_deinit(&row->durations);
	}
	keyed_vec_deinit(&calls->rows);
	map_deinit(&calls->by_frame);
}

u64 calls_count(const struct calls *calls, enum event_kind kind)
{
	u64 count = 0;

	vec_for_each(row, &calls->rows)
		add_to(&count, row->kind == kind ? row->seen.calls : 0);
	return count;
}

static bool is_empty(const void *calls)
{
	return !((const struct calls *)calls)->rows.count;
}

static void add_unseen(u64 *unseen, u64 seen, double factor)
{
	*unseen = scaled_amount(add_saturating(*unseen, seen), factor) - min_u64(seen, INT64_MAX);
}

static void scale(void *calls, double factor)
{
	vec_for_each(row, &((struct calls *)calls)->rows) {
		add_unseen(&row->unseen.calls, row->seen.calls, factor);
		add_unseen(&row->unseen.total_ns, row->seen.total_ns, factor);
		add_unseen(&row->unseen.self_ns, row->seen.self_ns, factor);
		add_unseen(&row->unseen.running_ns, row->seen.running_ns, factor);
		add_unseen(&row->unseen.excess_ns, row->seen.excess_ns, factor);
	}
}

static bool is_of_work(const struct call_row *row)
{
	return row->kind >= EVENT_CALL && row->kind <= EVENT_FRAME;
}

/* One build may have only a clone of the function. */
static bool matches(const struct catalog *catalog, const struct call_row *row, const char *pattern)
{
	const struct frame *frame = catalog_frame(catalog, row->frame);
	const char *module = catalog_string(catalog, catalog_module(catalog, frame->module)->name);
	auto_buffer struct buffer stem = {0};

	append_function_stem(&stem, frame_name(catalog, frame));
	return pattern_matches_function(pattern, module, frame_name(catalog, frame)) ||
	       pattern_matches_function(pattern, module, buffer_string(&stem));
}

/* Of all the calls, zones and frames that match. */
static struct call_count count_calls(const struct results *results, const char *pattern)
{
	struct call_count count = {0};

	vec_for_each(row, &calls_of(results)->rows) {
		if (!is_of_work(row) || !matches(&results->catalog, row, pattern))
			continue;
		add_to(&count.calls, add_saturating(row->seen.calls, row->unseen.calls));
		count.is_partial |= row->is_detached;
	}
	/* The daemon's idle intervals leave out as much of the cost as of the calls. */
	count.is_estimated = results->probe_costs.off_ns > results->run.unsampled_ns;
	return count;
}

static const char *costliest_call(const struct results *results)
{
	const struct catalog *catalog = &results->catalog;
	const struct call_row *costliest = NULL;

	vec_for_each(row, &calls_of(results)->rows)
		if (is_of_work(row) &&
		    (!costliest || row->seen.total_ns > costliest->seen.total_ns))
			costliest = row;
	return costliest ? frame_name(catalog, catalog_frame(catalog, costliest->frame)) : NULL;
}

static const char *advise_on_overhead(const struct run *run)
{
	return run_has(run, &calls_feature) ? "--exclude the busiest calls, or set --max-overhead"
					    : NULL;
}

const struct analyzer calls_analyzer = {
	sizeof(struct calls),
	KIND_BIT(EVENT_CALL) | KIND_BIT(EVENT_ZONE) | KIND_BIT(EVENT_FRAME) | KIND_BIT(EVENT_RUN) |
		KIND_BIT(EVENT_STALL) | KIND_BIT(EVENT_PROBE_COST) | KIND_BIT(EVENT_TAKEN_OFF),
	take,
	.deinit = deinit,
	.is_empty = is_empty,
	.carry_over = carry_over,
	.append = append,
	.scale = scale,
	.count_calls = count_calls,
	.costliest_call = costliest_call,
	.advise_on_overhead = advise_on_overhead,
};
