/* The parts of a terminal's summary on memory that are no plain table. */
#pragma once

#include "analysis/summary.h"
#include "output/text/table.h"

#define UNSURE_LEAKS "events are missing, so the live and leak figures are unsure"

void print_heap_totals(FILE *out, const struct results *results);
void print_heap_quality(FILE *out, const struct results *results);
void print_heap_curve(FILE *out, const struct results *results, const struct table *table);
/* The call paths of a table of sites. */
void print_site_stacks(FILE *out, const struct summary *summary, const struct table *table,
		       struct text_layout layout);
