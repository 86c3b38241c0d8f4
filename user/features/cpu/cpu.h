/* What other features may use. */
#pragma once

#include "analysis/analyzer.h"
#include "features/cpu/events.h"

extern const struct analyzer cpu_analyzer;
extern const struct weight_type cpu_weight;

/* Of all the host's CPUs together. */
static inline u64 cpu_idle_ns(const struct results *results)
{
	return *(const u64 *)results_state(results, &cpu_feature);
}
