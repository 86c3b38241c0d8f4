/* The events of sampling. Recordings store these numbers. */
#pragma once

#include "model/event.h"

/*
 * `value` ns of CPU time in `stack`, with `labels`. An imported one may stand for `count` samples,
 * which took `value` together; that is 0 if its file gives no times. Unless `age` is 0, its CPU was
 * last sampled about that long before.
 */
#define EVENT_CPU_SAMPLE 1
/* The host's CPUs were idle for `value` ns together, in the `count` ns up to now. */
#define EVENT_IDLE 8

extern const struct feature cpu_feature;
