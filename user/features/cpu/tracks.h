/*
 * CPU samples in a Chrome trace: a flame chart on each thread's track, and a counter of the cores
 * that each process uses.
 *
 * A sample covers the CPU time that led up to it, and the calls that it shares with the sample
 * before it go on as one slice. A track's time only moves forward, so its slices always nest.
 */
#pragma once

#include "output/trace/tracks.h"

struct open_slice {
	u64 identity;
	u64 samples_before;
};

struct flame_chart {
	struct trace_place place;
	u64 end; /* of the last sample's slices */
	u64 samples;
	VEC(struct open_slice) slices;
};

struct core_counter {
	struct trace_place place;
	u64 window;
	u64 cpu_ns; /* in that window */
};

/* Set the first three, and zero the rest. Times are in ns from the start of the trace. */
struct trace_samples {
	struct trace_writer *writer;
	const struct catalog *catalog;
	const struct run *run;
	VEC(struct flame_chart) charts;	   /* by thread */
	VEC(struct core_counter) counters; /* by process */
	VEC(u32) open_charts;
	u64 swept_at;
};

void trace_samples_add(struct trace_samples *samples, struct track track, u64 time,
		       const struct event *sample);
/* Ends the slices of the threads that have not run for a while before `time`. */
void trace_samples_sweep(struct trace_samples *samples, u64 time);
void trace_samples_finish(struct trace_samples *samples);
void trace_samples_deinit(struct trace_samples *samples);
