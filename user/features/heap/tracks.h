/* Each process's heap as a counter, and its collections as slices. */
#pragma once

#include "output/trace/tracks.h"

/* Set the first three, and zero the rest. */
struct trace_heap {
	struct trace_writer *writer;
	struct trace_tracks *tracks;
	struct results *results;
	struct map counters; /* by source and PID */
};

/* Any event of memory. */
void trace_heap_add(struct trace_heap *heap, u64 time, const struct event *event);
/* Writes the values that have waited for a later event. */
void trace_heap_sweep(struct trace_heap *heap, u64 time, bool is_last);
void trace_heap_deinit(struct trace_heap *heap);
