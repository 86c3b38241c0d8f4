#include "tui/activity.h"

static void add_sample(struct stretch *stretch, const struct event *sample, u32 thread)
{
	profile_add(&stretch->cpu, (struct profile_entry){thread,
							  sample->labels,
							  sample->stack,
							  {sample_count(sample), sample->value}});
	stretch->complete_stacks += sample_stack_end(sample) == STACK_COMPLETE;
}

static bool take(struct sink *sink, const struct event *event, struct error *error)
{
	struct activity *activity = container_of(sink, struct activity, sink);

	if (event->kind == EVENT_CPU_SAMPLE) {
		u32 thread = tasks_thread_of(&activity->results->tasks, event);

		add_sample(&activity->seconds[0], event, thread);
		add_sample(&activity->all, event, thread);
	}
	return true;
}

static bool tick(struct sink *sink, u64 time, struct error *error)
{
	struct stretch *seconds = container_of(sink, struct activity, sink)->seconds;

	if (time >= seconds[0].start + NS_PER_SECOND) {
		profile_deinit(&seconds[RECENT_SECONDS - 1].cpu);
		memmove(seconds + 1, seconds, (RECENT_SECONDS - 1) * sizeof(*seconds));
		seconds[0] = (struct stretch){.start = time};
	}
	return true;
}

void activity_reset(struct activity *activity)
{
	for (size_t i = 0; i < RECENT_SECONDS; i++) {
		profile_deinit(&activity->seconds[i].cpu);
		activity->seconds[i] = (struct stretch){0};
	}
	profile_deinit(&activity->all.cpu);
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

	for (size_t i = 0; i < (only_recent ? RECENT_SECONDS : 1) && parts[i].start; i++) {
		copy.start = parts[i].start;
		copy.complete_stacks += parts[i].complete_stacks;
		vec_for_each(entry, &parts[i].cpu.entries)
			profile_add(&copy.cpu, *entry);
	}
	return copy;
}
