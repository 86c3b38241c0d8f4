/* Prints a table by itself, with no summary. Write errors stay in the stream. */
#pragma once

#include <stdio.h>

#include "analysis/table.h"

struct text_layout {
	size_t rows;  /* at most */
	size_t width; /* of the terminal; 0 to shorten nothing */
};

/* In columns for a terminal: figures first, then names, which are shortened if need be. */
void print_text_table(FILE *out, const struct table *table, struct text_layout layout);
/* These two take only columns of text. */
void print_plain_table_json(FILE *out, const char *name, const struct table *table);
void print_plain_table_csv(FILE *out, const struct table *table);
