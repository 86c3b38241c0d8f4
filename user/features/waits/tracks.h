/*
 * Waits in a Chrome trace. Each thread has a second track for them, since a CPU sample's slice
 * stands for more time than the thread may have run.
 */
#pragma once

#include "output/trace/tracks.h"

/* Set the first three, and zero the rest. */
struct trace_waits {
	struct trace_writer *writer;
	struct trace_tracks *tracks;
	struct results *results;
	struct map ends; /* by thread: where its last slice ends */
};

/* `time` is in ns from the start of the trace. */
void trace_waits_add(struct trace_waits *waits, u64 time, const struct event *wait);
void trace_waits_deinit(struct trace_waits *waits);
