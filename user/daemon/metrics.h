/* What windows add up to, for Prometheus. */
#pragma once

#include "analysis/summary.h"
#include "daemon/stats.h"

/* `label_keys` are the program's that get series; NULL for all that have few values. */
void metrics_add_window(struct daemon_stats *stats, const struct results *results,
			const char *label_keys);
/* `top` is how many rows of a feature's section get series. */
void print_metrics(FILE *out, const struct daemon_stats *stats, size_t top, bool pushes);
