/* Calls, zones and frames, summed by name, and what their probes cost. A zeroed one is empty. */
#pragma once

#include "base/histogram.h"
#include "model/catalog.h"
#include "model/details.h"
#include "model/run.h"

#define FEW_SLOWEST 5	  /* of each name */
#define MANY_SLOWEST 1000 /* the same, with --slower-than */

struct call_totals {
	u64 calls, total_ns, self_ns;
};

struct call_row {
	u32 kind;  /* enum event_kind */
	u32 frame; /* the first that had this name */
	struct call_totals seen;
	u64 outcomes[CALL_OUTCOME_LIMIT];
	u64 max_ns;
	u64 cut_ns;		    /* in calls that outlasted their window */
	struct histogram durations; /* of those that ended */
	VEC(struct event)
	slowest; /* in no order, and perhaps more than are wanted. It owns the payloads */
	u64 slowest_floor;

	/* While probes are off, the target is taken to go on as in the last window. */
	struct call_totals window, last_window, unseen;
};

struct probe_costs {
	u64 cost_ns, target_ns, hits;
	u64 on_ns, off_ns;
};

struct calls {
	VEC(struct call_row) rows;
	struct map by_frame; /* by (kind, frame), to the index + 1 */
	struct interner keys;
	size_t slowest_wanted;
	struct probe_costs costs;
};

static inline bool is_for_calls(const struct event *event)
{
	return (event->kind >= EVENT_CALL && event->kind <= EVENT_FRAME) ||
	       event->kind == EVENT_PROBE_COST;
}

void calls_take(struct calls *calls, const struct catalog *catalog, const struct event *event);
/* Adds all but the slowest. */
void calls_append(struct calls *calls, const struct catalog *catalog, const struct calls *more);
/* Lets an empty one estimate from the windows of the one that it follows. */
void calls_carry_on(struct calls *calls, const struct catalog *catalog,
		    const struct calls *earlier);
void calls_deinit(struct calls *calls);

/* Those of one kind that were seen. */
u64 calls_count(const struct calls *calls, enum event_kind kind);
/* The longest first. */
int compare_durations(const void *left, const void *right);

static inline bool calls_are_estimated(const struct calls *calls)
{
	return calls->costs.off_ns;
}

#define NOTABLE_OVERHEAD 0.1
#define OVERHEAD_WARNING "the probes slowed the target by more than 10%, and inflate short times; "

/* How that warning goes on. */
static inline const char *overhead_remedy(const struct run *run)
{
	if (run->alloc_modes & ALLOC_EXACT)
		return "--alloc=sampled costs far less";
	return run->has_calls ? "give --max-overhead, or --exclude the busiest calls"
			      : "give --max-overhead";
}

/* As a share of the target's time. */
static inline double probe_overhead(const struct probe_costs *costs)
{
	return costs->target_ns ? (double)min_u64(costs->cost_ns, costs->target_ns) /
					  (double)costs->target_ns
				: 0;
}
