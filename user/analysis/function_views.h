/*
 * The summary's sections about the chosen functions: who calls them, what they call, and their
 * source lines. A sample counts once in a row, however often recursion repeats that call or line.
 */
#pragma once

#include "analysis/summary.h"

extern const struct column neighbour_columns[], line_columns[];

void fill_callers(const struct summary *summary, struct table *table);
void fill_callees(const struct summary *summary, struct table *table);
/* Of all functions, if none is chosen. */
void fill_lines(const struct summary *summary, struct table *table);
