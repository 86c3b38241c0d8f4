/* The sections of the summary on coroutines. */
#pragma once

#include "analysis/call_views.h"

extern const struct column coroutine_columns[], await_columns[], stall_columns[];
void fill_coroutines(const struct summary *summary, struct table *table);
void fill_awaits(const struct summary *summary, struct table *table);

/* A stall has the columns of a slow call, and then where its time went. */
enum { STALL_FUNCTION = SLOW_DETAILS + 1, STALL_FILE, STALL_LINE };

void fill_stalls(const struct summary *summary, struct table *table);
