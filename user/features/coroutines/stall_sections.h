/* The sections of the summary on the runs that stall a thread. */
#pragma once

#include "analysis/summary.h"

void fill_stalls(const struct summary *summary, struct table *table);
extern const struct column stall_cause_columns[];
/* Sets three cells: the function, its file and its line. */
void set_place(union cell *cells, const struct catalog *catalog, const struct frame *frame);
void fill_stall_causes(const struct summary *summary, struct table *table);
