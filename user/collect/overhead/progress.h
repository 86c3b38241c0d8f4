/*
 * How far the targets get while their probes are detached, in the hits that those would have had.
 *
 * Probes can take all but a few percent of a thread's time, so its own time cannot be had by
 * subtracting theirs. It is sampled instead, with and without probes. The time that the same
 * instructions take in both shows how much more work was done without.
 */
#pragma once

#include "abi/probe_costs.h"
#include "base/interner.h"

#define REGION_BITS 8	     /* code that differs only in these counts as the same */
#define BYSTANDER_DIVISOR 10 /* with hits before fewer of its samples, a thread is not slowed */
#define LEAST_SURE_SAMPLES 16
#define LEAST_UNDISTURBED_PART 0.4 /* of the time outside probes */

/* Of the samples at one place. The first of each pair is with probes, and the second without. */
struct place_samples {
	double count[2], time_ns[2];
	bool is_disturbed; /* it takes longer just after a probe than it does otherwise */
};

/* A zeroed one is empty. */
struct progress {
	VEC(struct progress_sample) samples; /* of the span that is under way */
	struct map threads; /* how many samples each has, and how many after hits */
	struct interner keys;
	VEC(struct place_samples) places;
	struct map familiar_regions;
	double counts[2];
	double hits, window_ns; /* of the sampled threads, while they had probes */
};

void progress_deinit(struct progress *progress);

/* These three end the span, in which the targets used `cpu_ns`, and `work_ns` outside probes. */
void progress_end_window(struct progress *progress, u64 cpu_ns, u64 work_ns, u64 hits);
void progress_drop_span(struct progress *progress);

struct unseen_hits {
	double count;
	double familiar_share; /* of the pause: in code that has run before the last window ended */
	bool may_be_low;       /* the probes left too little of the work to go by */
	double recovery_ns;    /* that a hit adds to the work after it */
};

struct unseen_hits progress_end_pause(struct progress *progress, u64 cpu_ns);

/* Whether probes leave too little work to go by, if `samples` found it to take that share. */
bool is_too_little_work(double share, double samples);
