/* A table that holds only text, and is no part of a summary. Write errors stay in the stream. */
#pragma once

#include <stdio.h>

#include "analysis/table.h"

void print_plain_table_json(FILE *out, const char *name, const struct table *table);
void print_plain_table_csv(FILE *out, const struct table *table);
void print_csv_text(FILE *out, const char *text, bool always_quotes);
