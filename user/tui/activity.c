#include "tui/activity.h"

static struct stretch stretch_from(u64 start)
{
	struct stretch stretch = {start};

	sums_init(&stretch.sums, true);
	return stretch;
}

void stretch_deinit(struct stretch *stretch)
{
	profile_deinit(&stretch->samples);
	sums_deinit(&stretch->sums);
}

static void add_event(struct stretch *stretch, struct results *results, const struct event *event)
{
	if (event_is(event, IS_SAMPLE)) {
		profile_add(&stretch->samples,
			    profile_entry_of(event, tasks_thread_of(&results->tasks, event)));
		stretch->complete_stacks += sample_stack_end(event) == STACK_COMPLETE;
	}
	probe_costs_take(&stretch->probe_costs, event);
	sums_take(&stretch->sums, results, event);
}

static bool take(struct sink *sink, const struct event *event, struct error *error)
{
	struct activity *activity = container_of(sink, struct activity, sink);

	add_event(&activity->seconds[0], activity->results, event);
	add_event(&activity->all, activity->results, event);
	return true;
}

static bool tick(struct sink *sink, u64 time, struct error *error)
{
	struct activity *activity = container_of(sink, struct activity, sink);
	struct stretch *seconds = activity->seconds;

	if (time >= seconds[0].start + NS_PER_SECOND) {
		stretch_deinit(&seconds[RECENT_SECONDS - 1]);
		memmove(seconds + 1, seconds, (RECENT_SECONDS - 1) * sizeof(*seconds));
		seconds[0] = stretch_from(time);
		sums_carry_over(&seconds[0].sums, &activity->results->catalog, &seconds[1].sums);
	}
	return true;
}

static void free_stretches(struct activity *activity)
{
	for (size_t i = 0; i < RECENT_SECONDS; i++) {
		stretch_deinit(&activity->seconds[i]);
		activity->seconds[i] = (struct stretch){0};
	}
	stretch_deinit(&activity->all);
}

void activity_reset(struct activity *activity)
{
	free_stretches(activity);
	activity->all = stretch_from(activity->results->run.end_time);
	activity->seconds[0] = stretch_from(activity->all.start);
}

static void destroy(struct sink *sink)
{
	struct activity *activity = container_of(sink, struct activity, sink);

	free_stretches(activity);
	free(activity);
}

struct activity *activity_create(struct results *results)
{
	struct activity *activity = NEW(struct activity);

	activity->sink = (struct sink){.take = take, .tick = tick, .destroy = destroy};
	activity->results = results;
	activity_reset(activity);
	return activity;
}

struct stretch activity_copy(const struct activity *activity, bool only_recent)
{
	const struct stretch *parts = only_recent ? activity->seconds : &activity->all;
	struct stretch copy = stretch_from(0);

	for (size_t i = only_recent ? RECENT_SECONDS : 1; i--;) {
		copy.start = copy.start ?: parts[i].start;
		copy.complete_stacks += parts[i].complete_stacks;
		profile_add_all(&copy.samples, &parts[i].samples);
		probe_costs_add(&copy.probe_costs, parts[i].probe_costs);
		sums_append(&copy.sums, &activity->results->catalog, &parts[i].sums);
	}
	return copy;
}
