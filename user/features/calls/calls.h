/* Calls, zones and frames, summed by name, and what their probes cost. A zeroed one is empty. */
#pragma once

#include "analysis/table.h"
#include "base/histogram.h"
#include "model/catalog.h"
#include "model/details.h"
#include "model/event_fields.h"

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

struct probe_costs {
	u64 cost_ns, target_ns, hits;
	u64 on_ns, off_ns;
	u64 doubtful_work_ns; /* of what is left beside the cost, the part that may have been less
			       */
};

struct calls {
	VEC(struct call_row) rows;
	struct map by_frame; /* by (kind, frame), to the index + 1 */
	struct interner keys;
	bool keeps_slowest;
	u64 slower_than_ns; /* 0 for the few slowest */
	u64 asked_ns;	    /* by the user, which may be less than the recording allows */
	u64 slow_count;
	struct event last_run; /* until its stall has taken its place */
	struct probe_costs costs;
};

static inline bool is_for_calls(const struct event *event)
{
	return (event->kind >= EVENT_CALL && event->kind <= EVENT_FRAME) ||
	       event->kind == EVENT_PROBE_COST || event->kind == EVENT_TAKEN_OFF;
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
/* How many of each name are listed. */
size_t calls_slowest_wanted(const struct calls *calls);
/* The longest first. */
int compare_durations(const void *left, const void *right);

static inline bool calls_are_estimated(const struct calls *calls)
{
	return calls->costs.off_ns;
}

/* As a share of the target's CPU time. */
static inline double probe_overhead(const struct probe_costs *costs)
{
	return costs->target_ns ? (double)min_u64(costs->cost_ns, costs->target_ns) /
					  (double)costs->target_ns
				: 0;
}

/* How many times as much CPU time its work took. 0 if that is not known. */
static inline double probe_slowdown(const struct probe_costs *costs)
{
	return probe_overhead(costs) < 1 ? 1 / (1 - probe_overhead(costs)) : 0;
}

static inline bool slowdown_is_lower_bound(const struct probe_costs *costs)
{
	return costs->doubtful_work_ns >
	       (costs->target_ns - min_u64(costs->cost_ns, costs->target_ns)) / 2;
}

/* Whether the user should be warned. A target that mostly sleeps feels little of its CPU time. */
bool overhead_is_notable(const struct probe_costs *costs);
/* Such as "about 18 times slower" or "about 3.5% slower". The caller frees it. */
char *describe_slowdown(const struct probe_costs *costs);
bool calls_have_shed(const struct calls *calls);
/* `costs` may be of a part of the run. The caller frees it. */
char *overhead_warning(const struct calls *calls, const struct probe_costs *costs,
		       const struct run *run);

/* For all features whose events are written as calls are: fields.c. */
field_lister list_call_dump, list_call_row, list_call_line, list_call_details;
#define CALL_FIELDS(kind, line)                                                                    \
	{                                                                                          \
		kind, list_call_dump, list_call_row, "calls", true, false, line, list_call_details \
	}
/* Those counters but `time` and `ticks`, and then a mark's `text` and `value`. */
void add_call_details(struct fields *fields, const struct event *event, u32 counters);

/* And drawn: tracks.c. `side` is the title of a track beside the thread's, or NULL. */
struct tracks;
void draw_call(struct tracks *tracks, const struct event *event, const char *side);
/* Its steps. `ending` is an argument that says how it ended. */
u32 call_track(struct tracks *tracks, const struct event *event, const char *side);
struct track_item call_item(struct tracks *tracks, const struct event *event, const char *side);
void draw_call_item(struct tracks *tracks, const struct event *event, struct track_item item,
		    struct field ending);

/* For the sections of those that are summed as calls are. */
struct results;
struct summary;

extern const struct column call_columns[];
void fill_call_rows(const struct summary *summary, struct table *table, enum event_kind kind);
/* For event_columns. */
void fill_slowest(const struct summary *summary, struct table *table, enum event_kind kind);
/* Keeps the first row of each name, unless all fit or --slower-than asks for them. */
void keep_slowest_of_each(const struct summary *summary, struct table *table, size_t room);
/* One line, on both calls and zones. */
void describe_call_totals(struct buffer *out, const struct results *results);
