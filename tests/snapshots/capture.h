/* Makes a snapshot of a stopped process, through /proc. */
#pragma once

#include "tracer.h"

/* Of the current thread's process. */
bool capture_snapshot(struct snapshot *snapshot, const struct tracer *tracer, struct error *error);
