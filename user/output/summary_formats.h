/* The ways to print a summary. Write errors stay in the stream. */
#pragma once

#include "analysis/summary.h"

/* `width` is the terminal's, in columns; 0 if the output is no terminal. */
void print_summary_table(FILE *out, const struct summary *summary, size_t width);
void print_summary_json(FILE *out, const struct summary *summary, size_t width);
/* One table: see summary_main_section(). */
void print_summary_csv(FILE *out, const struct summary *summary, size_t width);

/* For a table that holds only text, and is no part of a summary. */
void print_plain_table_json(FILE *out, const char *name, const struct table *table);
void print_plain_table_csv(FILE *out, const struct table *table);
void print_csv_text(FILE *out, const char *text, bool always_quotes);
