/* What other features may use. */
#pragma once

#include "analysis/table.h"
#include "features/calls/analyzer.h"
#include "model/event_fields.h"

/* For all features whose events are written as calls are: fields.c. */
field_lister list_call_dump, list_call_row, list_call_line, list_call_details;
#define CALL_FIELDS(kind, line)                                                       \
	{                                                                             \
		kind, list_call_dump, list_call_row, "calls", line, list_call_details \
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
