/*
 * Lays a table out in columns for a terminal: figures first, then names, which give way if need be.
 */
#pragma once

#include "analysis/table.h"

struct text_layout {
	size_t rows;  /* at most */
	size_t width; /* of the terminal; 0 to shorten nothing */
};

void print_text_table(FILE *out, const struct table *table, struct text_layout layout);
