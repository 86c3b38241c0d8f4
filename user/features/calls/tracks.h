/*
 * Calls, zones, runs and marks in a Chrome trace. They are on their thread's own track, but for
 * those of goroutines and fibers, and for frame regions, which would not nest there.
 */
#pragma once

#include "output/stream/fields.h"
#include "output/trace/tracks.h"

/* Set the first three, and zero the rest. */
struct trace_calls {
	struct trace_writer *writer;
	struct trace_tracks *tracks;
	struct results *results;
	struct call_fields fields;
};

/* `time` is in ns from the start of the trace. */
void trace_calls_add(struct trace_calls *calls, u64 time, const struct event *event);
/* For an EVENT_COROUTINE. */
void trace_calls_add_birth(struct trace_calls *calls, u64 time, const struct event *event);
void trace_calls_deinit(struct trace_calls *calls);
