/*
 * A profile for each slice of time. There are only so many buckets, and they double in width as
 * the run goes on, so memory does not follow its length. A zeroed one is empty.
 */
#pragma once

#include "analysis/profile.h"

#define TIMELINE_BUCKETS 256

struct timeline {
	unsigned doublings;
	struct profile buckets[TIMELINE_BUCKETS];
};

/* Times are in ns from the start of the run. The entry lasted for `span`, up to `time`. */
void timeline_add(struct timeline *timeline, u64 time, u64 span, struct profile_entry entry);
/* Takes back what was added at that time, without a span. */
void timeline_subtract(struct timeline *timeline, u64 time, struct profile_entry entry);
/* Widens the buckets until one of them holds `time`. */
void timeline_reach(struct timeline *timeline, u64 time);
void timeline_deinit(struct timeline *timeline);

static inline u64 timeline_bucket_width(const struct timeline *timeline)
{
	return 10 * NS_PER_MS << timeline->doublings;
}
