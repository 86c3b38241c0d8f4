/* --type off_cpu and --type wall. */
#include "analysis/results.h"
#include "features/cpu/cpu.h"
#include "features/waits/waits.h"

#define WAIT_RESOLUTION 10000 /* ns: about what recording a wait adds to it */

static bool weigh_blocked(struct results *results, const struct event *event,
			  struct profile_entry *entry)
{
	return event->kind == EVENT_WAIT && wait_kind_of(event) == WAIT_BLOCKED &&
	       results_entry_of(results, event, entry);
}

static const struct profile *blocked_profile(const struct results *results)
{
	return &waits_of(results)->by_kind[WAIT_BLOCKED];
}

static const char *missing_waits(const struct results *results)
{
	return run_has(&results->run, &waits_feature) ? NULL : "made with --off-cpu";
}

/* Waits are measured, so only those that were scaled carry noise. */
static double wait_resolution(const struct results *results)
{
	return (double)max_u64(waits_of(results)->largest_scaled, WAIT_RESOLUTION);
}

static const char *estimate(const struct results *results)
{
	return waits_of(results)->largest_scaled ? "short waits are estimates" : NULL;
}

const struct weight_type off_cpu_weight = {"off_cpu",
					   "Time blocked",
					   "blocked",
					   "ns",
					   format_duration,
					   &waits_feature,
					   .is_time = true,
					   .weigh = weigh_blocked,
					   .profile = blocked_profile,
					   .missing = missing_waits,
					   .resolution = wait_resolution,
					   .estimate = estimate,
					   .pushed_as = "off_cpu"};

/* A wait's stack ends in a frame that names its kind. */
static bool weigh_wall(struct results *results, const struct event *event,
		       struct profile_entry *entry)
{
	if (event->kind != EVENT_WAIT)
		return cpu_weight.weigh(results, event, entry);
	results_entry_of(results, event, entry);
	entry->stack = catalog_add_mark(&results->catalog, event->stack,
					wait_kind_name(wait_kind_of(event))->meaning);
	return true;
}

static const char *missing_wall(const struct results *results)
{
	return missing_waits(results) ?: cpu_weight.missing(results);
}

static double wall_resolution(const struct results *results)
{
	u32 frequency = results->run.frequency_hz;

	return (double)max_u64(waits_of(results)->largest_scaled,
			       frequency ? NS_PER_SECOND / frequency : WAIT_RESOLUTION);
}

const struct weight_type wall_weight = {"wall",
					"Wall time",
					"of wall time",
					"ns",
					format_duration,
					&waits_feature,
					&cpu_feature,
					.is_time = true,
					.weigh = weigh_wall,
					.missing = missing_wall,
					.resolution = wall_resolution,
					.estimate = estimate};
