/* The sections of the summary on calls, zones and the other marks. */
#pragma once

#include "analysis/summary.h"

enum {
	CALL_NAME,
	CALL_MODULE,
	CALL_COUNT,
	CALL_TOTAL,
	CALL_SELF,
	CALL_P50,
	CALL_P90,
	CALL_P99,
	CALL_MAX,
	CALL_FILE,
	CALL_LINE,
	CALL_SEEN,
	CALL_UNWOUND_COUNT,
	CALL_UNFINISHED_COUNT,
	CALL_UNTIMED_COUNT,
	CALL_TAKEN_OFF,
	CALL_HISTOGRAM,
};

extern const struct column call_columns[];
void fill_calls(const struct summary *summary, struct table *table);
void fill_zones(const struct summary *summary, struct table *table);
void fill_frames(const struct summary *summary, struct table *table);

enum {
	SLOW_NAME,
	SLOW_MODULE,
	SLOW_TIME,
	SLOW_DURATION,
	SLOW_OUTCOME,
	SLOW_PID,
	SLOW_TID,
	SLOW_LABELS,
	SLOW_STACK,
	SLOW_DETAILS,
};

#define SLOWEST_COLUMNS                                                                            \
	[SLOW_NAME] = {"name", NULL, COLUMN_TEXT}, [SLOW_MODULE] = {"module", NULL, COLUMN_TEXT},  \
	[SLOW_TIME] = {"time", NULL, COLUMN_ID},                                                   \
	[SLOW_DURATION] = {"duration_ns", NULL, COLUMN_DURATION},                                  \
	[SLOW_OUTCOME] = {"outcome", NULL, COLUMN_TEXT}, [SLOW_PID] = {"pid", NULL, COLUMN_ID},    \
	[SLOW_TID] = {"tid", NULL, COLUMN_ID}, [SLOW_LABELS] = {"labels", NULL, COLUMN_LABEL_SET}, \
	[SLOW_STACK] = {"stack", NULL, COLUMN_FRAMES},                                             \
	[SLOW_DETAILS] = {"details", NULL, COLUMN_DETAILS}

extern const struct column slowest_columns[];
void fill_slowest(const struct summary *summary, struct table *table, enum event_kind kind);
void fill_slowest_calls(const struct summary *summary, struct table *table);
void fill_slowest_zones(const struct summary *summary, struct table *table);
void fill_slowest_frames(const struct summary *summary, struct table *table);

extern const struct column message_columns[], plot_columns[];
void fill_messages(const struct summary *summary, struct table *table);
void fill_plots(const struct summary *summary, struct table *table);
