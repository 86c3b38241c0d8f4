#include "analysis/timeline.h"

static void double_width(struct timeline *timeline)
{
	struct profile *buckets = timeline->buckets;

	for (size_t i = 0; i < TIMELINE_BUCKETS; i += 2) {
		struct profile merged = buckets[i];

		profile_add_all(&merged, &buckets[i + 1]);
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

void timeline_add(struct timeline *timeline, u64 time, u64 span, struct profile_entry entry)
{
	timeline_reach(timeline, time);

	u64 width = timeline_bucket_width(timeline), rest = min_u64(span, entry.weight.amount);
	size_t bucket = time / width;

	/* What lies before a bucket's start goes to the ones before it. */
	for (u64 room = time % width; bucket && rest > room; room = width, bucket--) {
		struct profile_entry part = entry;

		part.weight = (struct weight){0, room};
		profile_add(&timeline->buckets[bucket], part);
		entry.weight.amount -= room;
		rest -= room;
	}
	profile_add(&timeline->buckets[bucket], entry);
}

void timeline_subtract(struct timeline *timeline, u64 time, struct profile_entry entry)
{
	timeline_reach(timeline, time);
	profile_subtract(&timeline->buckets[time / timeline_bucket_width(timeline)], entry);
}

void timeline_deinit(struct timeline *timeline)
{
	for (size_t i = 0; i < TIMELINE_BUCKETS; i++)
		profile_deinit(&timeline->buckets[i]);
}
