/* A sink that keeps the samples of the last few seconds, and all those since it was reset. */
#pragma once

#include "analysis/results.h"
#include "model/sink.h"

#define RECENT_SECONDS 10

/* The sums of a span of time. */
struct time_slice {
	u64 start;
	struct profile samples, weighed;
	struct probe_costs probe_costs;
	struct feature_sums sums;
	u64 complete_stacks;
};

void time_slice_deinit(struct time_slice *slice);

struct activity {
	struct sink sink;
	struct results *results;
	struct time_slice seconds[RECENT_SECONDS]; /* the latest first; unused ones start at 0 */
	struct time_slice all;
};

/* Once the run has started. Destroy it through its sink. */
struct activity *activity_create(struct results *results);
void activity_reset(struct activity *activity);
/* A copy of the recent samples, or of all. It ends at the run's end time. */
struct time_slice activity_copy(const struct activity *activity, bool only_recent);
