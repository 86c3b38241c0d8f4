/* The parts of a terminal's summary on calls and zones that are no plain table. */
#pragma once

#include "analysis/summary.h"
#include "output/text/table.h"

/* For the first rows of a table of call_columns. */
void print_histograms(FILE *out, const struct table *table, size_t rows);
/* For a table of slowest_columns. */
void print_slowest(FILE *out, const struct summary *summary, const struct table *table,
		   struct text_layout layout);
/* Keeps the first row of each name, unless all fit. */
void keep_slowest_of_each(struct table *table);

/* What the probes cost, and what that means for the figures. Nothing if there were none. */
void print_probe_costs(FILE *out, const struct results *results);
