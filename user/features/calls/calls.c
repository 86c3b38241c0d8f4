#include "features/calls/calls.h"

#include "base/units.h"
#include "features/coroutines/stalls.h"

#define NOTABLE_OVERHEAD 0.1
#define NOTABLE_DELAY 0.02 /* a share of the time that has passed */

static struct call_row *row_for(struct calls *calls, const struct catalog *catalog, u32 kind,
				u32 frame_id)
{
	u64 known = map_get(&calls->by_frame, pair_key(kind, frame_id));

	if (!known) {
		const struct frame *frame = catalog_frame(catalog, frame_id);
		const u32 key[] = {kind, frame->name, catalog_module(catalog, frame->module)->name};

		known = interner_add(&calls->keys, key, sizeof(key)) + 1;
		map_put(&calls->by_frame, pair_key(kind, frame_id), known);
		if (known > calls->rows.count)
			vec_push(&calls->rows, {kind, frame_id});
	}
	return &calls->rows.items[known - 1];
}

static void add_totals(struct call_totals *totals, struct call_totals more)
{
	totals->calls = add_saturating(totals->calls, more.calls);
	totals->total_ns = add_saturating(totals->total_ns, more.total_ns);
	totals->self_ns = add_saturating(totals->self_ns, more.self_ns);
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
		     const struct details *details)
{
	if (calls->asked_ns && detail_amount(details, DETAIL_LONGEST_NS) >= calls->asked_ns)
		row->summed_count =
			add_saturating(row->summed_count,
				       min_u64(sample_count(sum), sum->value / calls->asked_ns));
}

static void take_call(struct calls *calls, const struct catalog *catalog, const struct event *call)
{
	struct call_row *row =
		row_for(calls, catalog, call->kind, catalog_stack(catalog, call->stack).frame);
	enum call_outcome outcome = call_outcome_of(call);
	/* A first mark ends no frame. */
	bool counts = outcome != CALL_UNTIMED || !is_frame_mark(call);
	struct call_totals totals = {counts ? sample_count(call) : 0};
	struct details details;

	row->outcomes[outcome] = add_saturating(row->outcomes[outcome], totals.calls);
	if (outcome != CALL_UNTIMED) {
		decode_details(call, &details);
		totals.total_ns =
			call->value -
			min_u64(call->value, detail_amount(&details, DETAIL_RECURSIVE_NS));
		totals.self_ns = self_time_of(call, &details);
		row->max_ns =
			max_u64(row->max_ns, event_is_listed(call)
						     ? call->value
						     : detail_amount(&details, DETAIL_LONGEST_NS));
		if (event_is_listed(call))
			note_slow_call(calls, row, call);
		else
			note_sum(calls, row, call, &details);
	}
	if (outcome == CALL_RETURNED || outcome == CALL_UNWOUND)
		histogram_add(&row->durations, totals.calls, call->value);
	else if (outcome == CALL_CUT)
		row->cut_ns = add_saturating(row->cut_ns, totals.total_ns);
	add_totals(&row->seen, totals);
	add_totals(&row->window, totals);
}

/*
 * Any run can be among the longest, and its stall then adds the stack. Only their own time counts,
 * so the time within others is taken off the end.
 */
static void take_run(struct calls *calls, const struct catalog *catalog, const struct event *run)
{
	struct call_row *row =
		row_for(calls, catalog, EVENT_STALL, catalog_stack(catalog, run->stack).frame);
	struct event own = *run, *kept = row->slowest.count ? vec_last(&row->slowest) : NULL;
	struct details details;

	decode_details(run, &details);
	own.value = self_time_of(run, &details);
	own.time = event_start(run) + own.value;
	own.payload = NULL;
	if (!event_is_listed(run))
		note_sum(calls, row, run, &details);
	else if (!is_stall_of(&own, &calls->last_run))
		note_slow_call(calls, row, &own);
	else if (kept && is_stall_of(&own, kept))
		*kept = own;
	calls->last_run = own;
}

static void add_costs(struct probe_costs *costs, struct probe_costs more)
{
	costs->cost_ns = add_saturating(costs->cost_ns, more.cost_ns);
	costs->target_ns = add_saturating(costs->target_ns, more.target_ns);
	costs->hits = add_saturating(costs->hits, more.hits);
	costs->on_ns = add_saturating(costs->on_ns, more.on_ns);
	costs->off_ns = add_saturating(costs->off_ns, more.off_ns);
	costs->doubtful_work_ns = add_saturating(costs->doubtful_work_ns, more.doubtful_work_ns);
}

static void take_cost(struct calls *calls, const struct event *cost)
{
	bool was_off = cost->flags & PROBES_WERE_OFF;
	struct details details;

	decode_details(cost, &details);

	u64 target_ns = detail_amount(&details, DETAIL_TARGET_NS);

	add_costs(&calls->costs,
		  (struct probe_costs){cost->value, target_ns, detail_amount(&details, DETAIL_HITS),
				       was_off ? 0 : cost->count, was_off ? cost->count : 0,
				       cost->flags & COST_MAY_BE_LOW
					       ? target_ns - min_u64(cost->value, target_ns)
					       : 0});

	struct window_weights weights = window_weights(cost);

	vec_for_each(row, &calls->rows) {
		struct call_totals last = row->last_window;

		if (was_off) {
			add_totals(&row->unseen,
				   (struct call_totals){scaled_amount(last.calls, weights.count),
							scaled_amount(last.total_ns, weights.time),
							scaled_amount(last.self_ns, weights.time)});
		} else {
			row->last_window = row->window;
			row->window = (struct call_totals){0};
		}
	}
}

void calls_take(struct calls *calls, const struct catalog *catalog, const struct event *event)
{
	if (event->kind == EVENT_PROBE_COST)
		take_cost(calls, event);
	else if (event->kind == EVENT_TAKEN_OFF)
		row_for(calls, catalog, EVENT_CALL, catalog_stack(catalog, event->stack).frame)
			->is_taken_off = true;
	else if (event->kind == EVENT_RUN || event->kind == EVENT_STALL)
		take_run(calls, catalog, event);
	else
		take_call(calls, catalog, event);
}

void calls_append(struct calls *calls, const struct catalog *catalog, const struct calls *more)
{
	add_costs(&calls->costs, more->costs);
	vec_for_each(added, &more->rows) {
		struct call_row *row = row_for(calls, catalog, added->kind, added->frame);

		add_totals(&row->seen, added->seen);
		add_totals(&row->unseen, added->unseen);
		for (enum call_outcome outcome = 0; outcome < CALL_OUTCOME_LIMIT; outcome++)
			row->outcomes[outcome] += added->outcomes[outcome];
		row->max_ns = max_u64(row->max_ns, added->max_ns);
		row->cut_ns += added->cut_ns;
		row->is_taken_off |= added->is_taken_off;
		vec_for_each(bucket, &added->durations.buckets)
			histogram_add(&row->durations, bucket->count, bucket->sum);
	}
}

void calls_carry_on(struct calls *calls, const struct catalog *catalog, const struct calls *earlier)
{
	vec_for_each(old, &earlier->rows) {
		if (!old->window.calls && !old->last_window.calls && !old->is_taken_off)
			continue;

		struct call_row *row = row_for(calls, catalog, old->kind, old->frame);

		row->is_taken_off = old->is_taken_off;
		row->window = old->window;
		row->last_window = old->last_window;
	}
}

void calls_deinit(struct calls *calls)
{
	vec_for_each(row, &calls->rows) {
		keep_slowest(row, 0);
		vec_deinit(&row->slowest);
		histogram_deinit(&row->durations);
	}
	vec_deinit(&calls->rows);
	map_deinit(&calls->by_frame);
	interner_deinit(&calls->keys);
}

u64 calls_count(const struct calls *calls, enum event_kind kind)
{
	u64 count = 0;

	vec_for_each(row, &calls->rows)
		count = add_saturating(count, row->kind == kind ? row->seen.calls : 0);
	return count;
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

bool calls_have_shed(const struct calls *calls)
{
	vec_for_each(row, &calls->rows)
		if (row->is_taken_off)
			return true;
	return false;
}

char *overhead_warning(const struct calls *calls, const struct probe_costs *costs,
		       const struct run *run)
{
	auto_free char *slowdown = describe_slowdown(costs);
	bool is_limited = calls->costs.off_ns || calls_have_shed(calls);

	return xasprintf("the probes make the target %s, and inflate short times; %s", slowdown,
			 is_limited			  ? "a lower --max-overhead costs less"
			 : run->alloc_modes & ALLOC_EXACT ? "--alloc=sampled costs far less"
			 : run->has_calls ? "--exclude the busiest calls, or set --max-overhead"
					  : "--max-overhead bounds that");
}
