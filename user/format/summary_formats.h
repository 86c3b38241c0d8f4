/* The ways to print a summary. Write errors stay in the stream. */
#pragma once

#include "analysis/summary.h"

/* `width` is the terminal's, in columns; 0 if the output is no terminal. */
void print_summary_table(FILE *out, const struct summary *summary, size_t width);
void print_summary_json(FILE *out, const struct summary *summary, size_t width);
/* One table: the view, or else the labels with --group-by, or else the functions. */
void print_summary_csv(FILE *out, const struct summary *summary, size_t width);
