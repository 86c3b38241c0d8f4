/* The two pages that only the daemon has. Neither has a script. */
#pragma once

#include "daemon/stats.h"
#include "output/diff_formats.h"

void print_index_page(FILE *out, const char *directory, const struct daemon_stats *stats);
void print_diff_page(FILE *out, const struct diff *diff, struct diff_layout layout);
