/* Timed calls: what the feature's files share, and other features may use. */
#pragma once

#include "analysis/analyzer.h"
#include "analysis/table.h"
#include "base/histogram.h"
#include "features/calls/events.h"
#include "features/coroutines/events.h"
#include "features/zones/events.h"
#include "model/event_fields.h"
#include "model/option.h"
#include "model/pattern.h"

#define FEW_SLOWEST 5	  /* of each name */
#define ALL_SLOWEST 25000 /* with --slower-than, all are kept up to so many in all */
#define MANY_SLOWEST 1000 /* and beyond that, so many of each name */

struct calls_options {
	pattern_list patterns, excluded;
	u32 counters; /* enum counter. Zones and runs carry them too */
};

struct call_totals {
	u64 calls, total_ns, self_ns;
	u64 running_ns, excess_ns; /* of async calls */
};

struct call_row {
	u32 kind;  /* enum event_kind */
	u32 frame; /* the first that had this name */
	struct call_totals seen;
	u64 outcomes[CALL_OUTCOME_LIMIT];
	u64 max_ns;
	u64 cut_ns;		    /* in calls that outlasted their window */
	struct histogram durations; /* of those that ended */
	/* In no order, and perhaps more than are wanted. It owns the payloads. */
	VEC(struct event) slowest;
	u64 slowest_floor;
	u64 slow_count;	  /* of those that --slower-than asks for, kept or not */
	u64 summed_count; /* of those that it may ask for, but that the recording only sums */
	bool is_async;
	bool is_detached; /* for --max-overhead, so only some of its calls were seen */

	/* While probes are detached, the target is assumed to behave as in the last window. */
	struct call_totals window, last_window, unseen;
};

/* Spans, summed by name: calls, and also the zones, frames and runs of other features. */
struct calls {
	KEYED_VEC(struct call_row) rows;
	struct map by_frame; /* by (kind, frame), to the index + 1 */
	bool has_started, keeps_slowest;
	u64 slower_than_ns; /* 0 for the few slowest */
	u64 asked_ns;	    /* by the user, which may be less than the recording allows */
	u64 slow_count;
	struct event last_run; /* until its stall has taken its place */
};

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

/* For all features whose events are written as calls are: fields.c. */
field_lister list_call_dump, list_call_row, list_call_line, list_call_details;
#define CALL_FIELDS(line) list_call_dump, list_call_row, "calls", line, list_call_details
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
struct remarks;
struct summary;

extern const struct column call_columns[];
void fill_call_rows(const struct summary *summary, struct table *table, enum event_kind kind);
/* For event_columns. */
void fill_slowest(const struct summary *summary, struct table *table, enum event_kind kind);
/* Keeps the first row of each name, unless all fit or --slower-than asks for them. */
void keep_slowest_of_each(const struct summary *summary, struct table *table, size_t room);
const char *describe_slow_call(const struct event *call, struct buffer *storage,
			       struct buffer *lines);
#define SLOWEST(fill) \
	event_columns, fill, 5, AS_EVENTS, .is_final = true, .describe_event = describe_slow_call
/* One line, on both calls and zones. */
void list_call_remarks(const struct results *results, struct remarks *remarks);
