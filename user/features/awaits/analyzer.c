#include <string.h>

#include "analysis/analyzer.h"
#include "features/awaits/awaits.h"
#include "features/cpu/events.h"
#include "model/own_code.h"

#define FIRST_BIN_NS (250 * NS_PER_MS)
#define MAX_CURVES 16384

/* A stack ends in a frame that says what it waits on, such as "[timer]". */
static bool weigh(struct results *results, const struct event *event, struct profile_entry *entry)
{
	struct catalog *catalog = &results->catalog;

	if (event->kind != EVENT_TASK_TIME || event->flags & TASK_GIVES_WAY)
		return false;

	const char *reason = event->flags & TASK_WAS_UNREAD
				     ? "unread"
				     : catalog_string_or_null(catalog, event->text);

	results_entry_of(results, event, entry);
	if (reason || !(event->flags & TASK_HOLDS_THREAD)) {
		auto_free char *mark = xasprintf("[%s]", reason ?: "parked");

		entry->stack = catalog_add_mark(catalog, event->stack, mark);
	}
	return true;
}

static u32 add_to_place(struct task_times *times, struct task_place more)
{
	const u32 key[] = {more.stack, more.reason, more.location, more.spawner, more.flags};
	struct task_place *place =
		keyed_vec_get(&times->places, key,
			      {more.stack, more.reason, more.location, more.spawner, more.flags});

	weight_add(&place->weight, more.weight);
	return place - times->places.items;
}

static void widen_bins(struct task_times *times)
{
	vec_for_each(curve, &times->curves) {
		for (size_t i = 1; i < CURVE_BINS; i++) {
			weight_add(&curve->bins[i / 2], curve->bins[i]);
			curve->bins[i] = (struct weight){0};
		}
	}
	times->bin_ns *= 2;
}

/* The event covers the time since the one before, and is spread evenly over that. */
static void add_to_curve(struct task_times *times, const struct event *event, u32 place)
{
	const u32 key[] = {event->source, event->pid, place};
	u64 from = times->previous - times->start, to = times->last - times->start;

	if (times->curves.count == MAX_CURVES &&
	    interner_find(&times->curves.keys, key, sizeof(key)) == NOT_INTERNED)
		return;

	struct task_curve *curve = keyed_vec_get(&times->curves, key, {event->pid, place});

	for (u64 at = from, part; at < to; at += part) {
		part = min_u64(to - at, times->bin_ns - at % times->bin_ns);

		double share = (double)part / (double)(to - from);

		weight_add(&curve->bins[at / times->bin_ns],
			   (struct weight){scaled_amount(sample_count(event), share),
					   scaled_amount(event->value, share)});
	}
}

static void advance(struct task_times *times, const struct results *results, u64 time)
{
	if (!times->bin_ns) {
		times->bin_ns = FIRST_BIN_NS;
		times->start = times->previous = times->last =
			min_u64(results->run.start_time, time);
	}
	if (time > times->last) {
		times->previous = max_u64(times->last, time - min_u64(time, MAX_EVENT_SPAN));
		times->last = time;
	}
	while ((times->last - times->start) / times->bin_ns >= CURVE_BINS)
		widen_bins(times);
}

static void take(void *state, struct results *results, const struct event *event)
{
	struct task_times *times = state;
	struct stack origin = catalog_stack(&results->catalog, event->peer_stack);
	struct task_place more = {event->stack,
				  event->text,
				  origin.frame,
				  catalog_stack(&results->catalog, origin.caller).frame,
				  event->flags & (TASK_HOLDS_THREAD | TASK_IS_BLOCKED),
				  {sample_count(event), event->value}};
	struct profile_entry entry;

	if (weigh(results, event, &entry)) {
		profile_add(&times->wall, entry);
		times->squares +=
			(double)event->value * (double)event->value / (double)sample_count(event);
	}
	if (event->flags & TASK_WAS_UNREAD) {
		add_to(&times->unread_ns, event->value);
		return;
	}
	if (event->flags & TASK_HOLDS_THREAD && !(event->flags & TASK_IS_BLOCKED))
		return;

	u32 place = add_to_place(times, more);

	advance(times, results, event->time);
	if (!(event->flags & TASK_IS_BRANCH))
		add_to_curve(times, event, place);
}

/* But for the curves, which need a whole run. */
static void append(void *state, const struct catalog *catalog, const void *later_state)
{
	struct task_times *times = state;
	const struct task_times *later = later_state;

	profile_add_all(&times->wall, &later->wall);
	vec_for_each(place, &later->places)
		add_to_place(times, *place);
	add_to(&times->unread_ns, later->unread_ns);
	times->squares += later->squares;
}

static void deinit(void *state)
{
	struct task_times *times = state;

	profile_deinit(&times->wall);
	keyed_vec_deinit(&times->places);
	keyed_vec_deinit(&times->curves);
}

static bool is_empty(const void *times)
{
	return !((const struct task_times *)times)->wall.total.count;
}

static void scale(void *state, double factor)
{
	struct task_times *times = state;

	profile_scale(&times->wall, factor);
	vec_for_each(place, &times->places)
		scale_up(&place->weight.amount, factor);
	scale_up(&times->unread_ns, factor);
	times->squares *= factor * factor;
}

static void footprint(const void *state, struct footprint *sum)
{
	const struct task_times *times = state;

	sum->bytes += (times->wall.entries.count + times->places.count) * ENTRY_COST +
		      times->curves.count * 2 * sizeof(struct task_curve);
	sum->entries += times->wall.entries.count;
}

static u32 charged_stack(const struct catalog *catalog, const struct event *event)
{
	return innermost_own(catalog, event->stack) ?: event->stack;
}

static const struct profile *profile(const struct results *results)
{
	return &task_times_of(results)->wall;
}

static const char *missing(const struct results *results)
{
	return run_has(&results->run, &awaits_feature) ? NULL : "made with --awaits";
}

const struct weight_type task_wall_weight = {"task_wall",
					     "Tasks' wall time",
					     "of tasks' time",
					     "ns",
					     format_duration,
					     &awaits_feature,
					     &cpu_feature,
					     .is_time = true,
					     .ends_in_marks = true,
					     .weigh = weigh,
					     .profile = profile,
					     .missing = missing,
					     .resolution = task_sample_ns,
					     .pushed_as = "task_wall"};

const struct analyzer awaits_analyzer = {
	sizeof(struct task_times),
	KIND_BIT(EVENT_TASK_TIME),
	take,
	.deinit = deinit,
	.is_empty = is_empty,
	.append = append,
	.scale = scale,
	.weights = (const struct weight_type *const[]){&task_wall_weight, NULL},
	.footprint = footprint,
	.charged_stack = charged_stack,
};
