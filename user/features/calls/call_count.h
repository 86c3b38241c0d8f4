/* How often a traced function was called, as the measure of a run's work. */
#pragma once

#include "analysis/results.h"

struct call_count {
	u64 calls;
	bool is_partial;   /* its probes were taken off */
	bool is_estimated; /* they were in only for windows */
};

/* Of all the calls, zones and frames that match [MODULE:]PATTERN. */
struct call_count count_calls_of(const struct results *results, const char *pattern);
/* The traced function that took the most time, or NULL. */
const char *costliest_call(const struct results *results);
