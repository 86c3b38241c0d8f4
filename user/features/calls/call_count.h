/* How often a traced function was called, as the measure of a run's work. */
#pragma once

#include "analysis/results.h"

/* Of all the calls, zones and frames that match [MODULE:]PATTERN. */
struct call_count count_calls_of(const struct results *results, const char *pattern);
/* The traced function that took the most time, or NULL. */
const char *costliest_call(const struct results *results);
