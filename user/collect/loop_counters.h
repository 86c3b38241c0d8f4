/*
 * Finds the words in which the targets count their own work: a loop's index, say, or a place in a
 * buffer. Such a word moves one way, in step with the hits of each window. How far it has moved
 * between two windows then tells how many hits were missed, however brief the work between them.
 */
#pragma once

#include "collect/progress.h"

/* A zeroed one is empty. */
struct loop_counters {
	VEC(struct probe_point *) points;
};

void loop_counters_deinit(struct loop_counters *counters);
/* Of the window that is open. */
void loop_counters_add(struct loop_counters *counters, const struct progress_snapshot *snapshot);

/* A window, and the pause before it. */
struct counted_window {
	u64 span_ns, hits;
	u64 pause_ns;
	struct unseen_hits sampled; /* in that pause */
};

struct counted_pauses {
	double factor;		    /* by which `sampled.least` is too low; 0 if no word tells */
	struct unseen_hits sampled; /* in the latest pauses, which that holds for */
};

struct counted_pauses loop_counters_end_window(struct loop_counters *counters,
					       struct counted_window window);
