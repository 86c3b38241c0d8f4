/* The ways in which a terminal shows a section, other than as a plain table. */
#pragma once

#include "analysis/summary.h"

#define PLAIN_WIDTH 100 /* where there is no terminal to ask */
#define MIN_WRAPPING_WIDTH 60

struct page {
	FILE *out;
	const struct summary *summary;
	size_t width; /* of the terminal, or 0 */
};

static inline size_t wrapping_width(size_t terminal_width)
{
	return max_u64(terminal_width ?: PLAIN_WIDTH, MIN_WRAPPING_WIDTH);
}

/* These print the first rows of a table. See enum section_style. */
void print_stacks(const struct page *page, const struct table *table, size_t rows);
void print_paths(const struct page *page, const struct table *table, size_t rows);
void print_events(const struct page *page, const struct section *section, const struct table *table,
		  size_t rows);
void print_histograms(FILE *out, const struct table *table, size_t most);
void print_curve(FILE *out, const struct table *table, u64 start_time);

/*
 * Ends a line that has reached `indent` with the row's "stack". Without --view it takes at most so
 * many lines, and the outermost callers, which say the least, give way.
 */
void print_row_stack(const struct page *page, const struct table *table, size_t row, size_t indent,
		     size_t lines);
