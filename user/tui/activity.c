#include "tui/activity.h"

static struct time_slice time_slice_from(u64 start)
{
	struct time_slice slice = {start};

	sums_init(&slice.sums, true);
	return slice;
}

void time_slice_deinit(struct time_slice *slice)
{
	profile_deinit(&slice->samples);
	profile_deinit(&slice->weighed);
	sums_deinit(&slice->sums);
}

static void add_event(struct time_slice *slice, struct results *results, const struct event *event)
{
	struct profile_entry entry;

	if (results_weigh(results, event, &entry))
		profile_add(&slice->weighed, entry);
	if (event_is(event, IS_SAMPLE)) {
		profile_add(&slice->samples,
			    profile_entry_of(event, tasks_thread_of(&results->tasks, event)));
		slice->complete_stacks += sample_stack_end(event) == STACK_COMPLETE;
	}
	probe_costs_take(&slice->probe_costs, event);
	sums_take(&slice->sums, results, event);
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
	struct time_slice *seconds = activity->seconds;

	if (time >= seconds[0].start + NS_PER_SECOND) {
		time_slice_deinit(&seconds[RECENT_SECONDS - 1]);
		memmove(seconds + 1, seconds, (RECENT_SECONDS - 1) * sizeof(*seconds));
		seconds[0] = time_slice_from(time);
		sums_carry_over(&seconds[0].sums, &activity->results->catalog, &seconds[1].sums);
	}
	return true;
}

static void free_slices(struct activity *activity)
{
	for (size_t i = 0; i < RECENT_SECONDS; i++) {
		time_slice_deinit(&activity->seconds[i]);
		activity->seconds[i] = (struct time_slice){0};
	}
	time_slice_deinit(&activity->all);
}

void activity_reset(struct activity *activity)
{
	free_slices(activity);
	activity->all = time_slice_from(activity->results->run.end_time);
	activity->seconds[0] = time_slice_from(activity->all.start);
}

static void destroy(struct sink *sink)
{
	struct activity *activity = container_of(sink, struct activity, sink);

	free_slices(activity);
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

struct time_slice activity_copy(const struct activity *activity, bool only_recent)
{
	const struct time_slice *parts = only_recent ? activity->seconds : &activity->all;
	struct time_slice copy = time_slice_from(0);

	for (size_t i = only_recent ? RECENT_SECONDS : 1; i--;) {
		copy.start = copy.start ?: parts[i].start;
		copy.complete_stacks += parts[i].complete_stacks;
		profile_add_all(&copy.samples, &parts[i].samples);
		profile_add_all(&copy.weighed, &parts[i].weighed);
		probe_costs_add(&copy.probe_costs, parts[i].probe_costs);
		sums_append(&copy.sums, &activity->results->catalog, &parts[i].sums);
	}
	return copy;
}
