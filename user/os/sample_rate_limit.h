/*
 * kernel.perf_event_max_sample_rate. The kernel lowers it for the whole host while a PMU's
 * interrupts take long, as those that unwind a stack do, and never raises it again.
 */
#pragma once

#include "base/error.h"

i64 sample_rate_limit(void);

struct limit_restorer;

/*
 * Restores the limit to its present value when the restorer is destroyed, or when this
 * process dies. Fails if we may not set it.
 */
struct limit_restorer *limit_restorer_create(struct error *error);
void limit_restorer_destroy(struct limit_restorer *restorer);
