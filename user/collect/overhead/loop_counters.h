/*
 * Finds the words in which the targets count their own work: a loop's index, say, or a place in a
 * buffer. Such a word moves one way, in step with its worker's hits in each window. How far it has
 * moved between two windows shows how many hits were missed, however brief the work between hits.
 */
#pragma once

#include "collect/overhead/workers.h"

/* A zeroed one is empty. */
struct loop_counters {
	VEC(struct probe_point *) points;
};

void loop_counters_deinit(struct loop_counters *counters);
/* Of the window that is open. `worker` is the index of the one that has had this sample. */
void loop_counters_add(struct loop_counters *counters, const struct progress_snapshot *snapshot,
		       struct workers *workers, u32 worker);
/* Those that were added since the last window ended. */
void loop_counters_drop_snapshots(struct loop_counters *counters);

/* Of all workers, between two windows. */
struct pause {
	double work_ns;			   /* on a CPU, and outside probes */
	double uncertain_work_ns;	   /* in which samples may have shown far too little */
	double sampled_hits, assumed_hits; /* what samples have shown, and what has been reported */
	double uncertain_hits;		   /* of the first */
};

/* Gives workers their hits in the pause before this window, and a counter to follow in the next. */
void loop_counters_end_window(struct loop_counters *counters, struct workers *workers,
			      const struct pause *pause);
