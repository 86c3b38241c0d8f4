/* Spans, summed by name: calls, and also the zones, frames and runs of other features. */
#pragma once

#include "analysis/analyzer.h"
#include "base/histogram.h"
#include "features/calls/events.h"
#include "features/coroutines/events.h"
#include "features/zones/events.h"

#define FEW_SLOWEST 5	  /* of each name */
#define ALL_SLOWEST 25000 /* with --slower-than, all are kept up to so many in all */
#define MANY_SLOWEST 1000 /* and beyond that, so many of each name */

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
	u64 slow_count;	   /* of those that --slower-than asks for, kept or not */
	u64 summed_count;  /* of those that it may ask for, but that the recording only sums */
	bool is_taken_off; /* for --max-overhead, so only some of its calls were seen */

	/* While probes are off, the target is taken to go on as in the last window. */
	struct call_totals window, last_window, unseen;
};

struct calls {
	VEC(struct call_row) rows;
	struct map by_frame; /* by (kind, frame), to the index + 1 */
	struct interner keys;
	bool has_started, keeps_slowest;
	u64 slower_than_ns; /* 0 for the few slowest */
	u64 asked_ns;	    /* by the user, which may be less than the recording allows */
	u64 slow_count;
	struct event last_run; /* until its stall has taken its place */
};

extern const struct analyzer calls_analyzer;

/* Those of one kind that were seen. */
u64 calls_count(const struct calls *calls, enum event_kind kind);
/* How many of each name are listed. */
size_t calls_slowest_wanted(const struct calls *calls);
/* The longest first. */
int compare_durations(const void *left, const void *right);

static inline const struct calls *calls_of(const struct results *results)
{
	return results_state(results, &calls_feature);
}
