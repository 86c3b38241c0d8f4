#include "analysis/timeline.h"

static void double_width(struct timeline *timeline)
{
	struct profile *buckets = timeline->buckets;

	for (size_t i = 0; i < TIMELINE_BUCKETS; i += 2) {
		struct profile merged = buckets[i];

		vec_for_each(entry, &buckets[i + 1].entries)
			profile_add(&merged, *entry);
		profile_deinit(&buckets[i + 1]);
		buckets[i] = buckets[i + 1] = (struct profile){0};
		buckets[i / 2] = merged;
	}
	timeline->doublings++;
}

void timeline_reach(struct timeline *timeline, u64 time)
{
	while (time / timeline_bucket_width(timeline) >= TIMELINE_BUCKETS)
		double_width(timeline);
}

void timeline_add(struct timeline *timeline, u64 time, struct profile_entry entry)
{
	timeline_reach(timeline, time);
	profile_add(&timeline->buckets[time / timeline_bucket_width(timeline)], entry);
}

void timeline_deinit(struct timeline *timeline)
{
	for (size_t i = 0; i < TIMELINE_BUCKETS; i++)
		profile_deinit(&timeline->buckets[i]);
}
