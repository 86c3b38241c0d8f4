/* The sections of the summary on the runs that stall a thread. */
#pragma once

#include "features/calls/sections.h"

/* A stall has the columns of a slow call, and then where its time went. */
enum { STALL_FUNCTION = SLOW_DETAILS + 1, STALL_FILE, STALL_LINE };

extern const struct column stall_columns[];
void fill_stalls(const struct summary *summary, struct table *table);

enum {
	CAUSE_FUNCTION,
	CAUSE_FILE,
	CAUSE_LINE,
	CAUSE_COROUTINE,
	CAUSE_STALLS,
	CAUSE_TOTAL,
	CAUSE_MAX,
	CAUSE_STACK,
};

extern const struct column stall_cause_columns[];
void fill_stall_causes(const struct summary *summary, struct table *table);
/* The same rows, for a format that has no summary. The caller deinitializes the table. */
void list_stall_causes(const struct results *results, struct table *table);
