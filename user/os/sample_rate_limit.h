/*
 * kernel.perf_event_max_sample_rate. The kernel lowers it for the whole host while a PMU's
 * interrupts take long, as those that unwind a stack do, and never raises it again.
 */
#pragma once

#include "base/error.h"

i64 sample_rate_limit(void);

struct limit_restorer {
	int file;
	i64 limit;
	char text[24]; /* of the limit; empty if there is nothing to restore */
};

/* Fails if we may not set the limit. Its present value is restored at deinit, or when we die. */
bool limit_restorer_init(struct limit_restorer *restorer, struct error *error);
/* Call it even if that failed. It does nothing to a zeroed one. */
void limit_restorer_deinit(struct limit_restorer *restorer);
