/* Rows whose stacks get a line for each frame: see AS_TRACEBACKS. */
#pragma once

#include "analysis/summary.h"
#include "output/plain_table.h"

void print_tracebacks(FILE *out, const struct summary *summary, const struct section *section,
		      const struct table *table, struct text_layout layout);
