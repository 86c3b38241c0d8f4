/* The sections of the summary on coroutines. */
#pragma once

#include "features/calls/sections.h"

extern const struct column coroutine_columns[], await_columns[];
void fill_coroutines(const struct summary *summary, struct table *table);
void fill_awaits(const struct summary *summary, struct table *table);

/* Sets three cells: the function, its file and its line. */
void set_place(union cell *cells, const struct catalog *catalog, const struct frame *frame);
