#include "tui/activity.h"

void stretch_deinit(struct stretch *stretch)
{
	profile_deinit(&stretch->cpu);
	waits_deinit(&stretch->waits);
	calls_deinit(&stretch->calls);
	coroutines_deinit(&stretch->coroutines);
}

static void add_sample(struct stretch *stretch, const struct event *sample, u32 thread)
{
	if (sample->kind == EVENT_WAIT) {
		waits_take(&stretch->waits, sample, thread);
		return;
	}
	profile_add(&stretch->cpu, profile_entry_of(sample, thread));
	stretch->complete_stacks += sample_stack_end(sample) == STACK_COMPLETE;
}

static bool take(struct sink *sink, const struct event *event, struct error *error)
{
	struct activity *activity = container_of(sink, struct activity, sink);

	if (event_has_stack(event)) {
		u32 thread = tasks_thread_of(&activity->results->tasks, event);

		add_sample(&activity->seconds[0], event, thread);
		add_sample(&activity->all, event, thread);
	} else if (is_for_calls(event)) {
		calls_take(&activity->seconds[0].calls, &activity->results->catalog, event);
		calls_take(&activity->all.calls, &activity->results->catalog, event);
	}
	if (event->kind == EVENT_PROBE_COST || event_is_of_coroutine(event)) {
		const struct results *results = activity->results;

		coroutines_add(&activity->seconds[0].coroutines, &results->catalog, event,
			       results_slower_than(results));
		coroutines_add(&activity->all.coroutines, &results->catalog, event,
			       results_slower_than(results));
	}
	return true;
}

static bool tick(struct sink *sink, u64 time, struct error *error)
{
	struct activity *activity = container_of(sink, struct activity, sink);
	struct stretch *seconds = activity->seconds;

	if (time >= seconds[0].start + NS_PER_SECOND) {
		stretch_deinit(&seconds[RECENT_SECONDS - 1]);
		memmove(seconds + 1, seconds, (RECENT_SECONDS - 1) * sizeof(*seconds));
		seconds[0] = (struct stretch){.start = time};
		coroutines_carry_on(&seconds[0].coroutines, &activity->results->catalog,
				    &seconds[1].coroutines);
		calls_carry_on(&seconds[0].calls, &activity->results->catalog, &seconds[1].calls);
	}
	return true;
}

void activity_reset(struct activity *activity)
{
	for (size_t i = 0; i < RECENT_SECONDS; i++) {
		stretch_deinit(&activity->seconds[i]);
		activity->seconds[i] = (struct stretch){0};
	}
	stretch_deinit(&activity->all);
	activity->all = activity->seconds[0] =
		(struct stretch){.start = activity->results->run.end_time};
}

static void destroy(struct sink *sink)
{
	struct activity *activity = container_of(sink, struct activity, sink);

	activity_reset(activity);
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
	struct stretch copy = {0};

	for (size_t i = only_recent ? RECENT_SECONDS : 1; i--;) {
		copy.start = copy.start ?: parts[i].start;
		copy.complete_stacks += parts[i].complete_stacks;
		profile_add_all(&copy.cpu, &parts[i].cpu);
		waits_append(&copy.waits, &parts[i].waits);
		coroutines_append(&copy.coroutines, &activity->results->catalog,
				  &parts[i].coroutines);
		calls_append(&copy.calls, &activity->results->catalog, &parts[i].calls);
	}
	return copy;
}
