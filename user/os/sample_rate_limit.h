/*
 * kernel.perf_event_max_sample_rate. The kernel lowers it for the whole host while a PMU's
 * interrupts take long, as those that unwind a stack do, and never raises it again.
 */
#pragma once

#include "base/error.h"

i64 sample_rate_limit(void);

struct limit_keeper;

/*
 * Sees to it that the limit goes back to what it is now, when the keeper is destroyed or this
 * process dies. Fails if we may not set it.
 */
struct limit_keeper *limit_keeper_create(struct error *error);
void limit_keeper_destroy(struct limit_keeper *keeper);
