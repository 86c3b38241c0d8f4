/* Tells what the probes do to the target while the run goes on, when the user can still end it. */
#pragma once

#include "analysis/results.h"
#include "cli/status_line.h"

/* A zeroed one has told nothing. */
struct probe_news {
	struct probe_costs costs; /* at the last look */
	bool of_overhead, of_windows, of_shedding;
};

/* `limit` is that of --max-overhead, or 0. */
void tell_probe_news(struct probe_news *news, const struct results *results, double limit,
		     struct status_line *line);
