/*
 * Finds the words in which the targets count their own work: a loop's index, say, or a place in a
 * buffer. Such a word moves one way, in step with the hits of each window. How far it has moved
 * between two windows then tells how many hits were missed, however brief the work between them.
 */
#pragma once

#include "base/vec.h"
#include "collect/followed_counter.h"

/* A zeroed one is empty. */
struct loop_counters {
	VEC(struct probe_point *) points;
};

void loop_counters_deinit(struct loop_counters *counters);
/* Of the window that is open. `busy_ns` is the window's so far. */
void loop_counters_add(struct loop_counters *counters, const struct progress_snapshot *snapshot,
		       u64 busy_ns);
/* Those that were added since the last window ended. */
void loop_counters_drop_snapshots(struct loop_counters *counters);

struct pauses {
	double cpu_ns;
	double doubtful_cpu_ns;		   /* in which samples may have told far too little */
	double sampled_hits, assumed_hits; /* what samples have told, and what has been booked */
};

struct counted_window {
	u64 hits;
	/* The CPU time among probes, by samples, and the hits of the spans that had any. */
	u64 busy_ns, sampled_hits;
	struct pauses before;
};

struct counted_pauses {
	double hits;			/* 0 if no word tells */
	struct pauses pauses;		/* the latest, which those were in */
	struct counter_reading counter; /* that tells */
};

/* The caller books the difference between the counted and the assumed hits. */
struct counted_pauses loop_counters_end_window(struct loop_counters *counters,
					       struct counted_window window);
