/*
 * What samples show of each worker: a thread, or a whole process whose tasks move from
 * thread to thread. Probes slow each by its own factor, and each gets its own share of the CPUs.
 */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "collect/overhead/followed_counter.h"

struct worker_samples {
	double count, own_count; /* the second are outside probes */
	double ns, own_ns, hits;
};

struct worker {
	u64 hits;      /* in all windows */
	u64 snapshots; /* in this window */
	struct worker_samples span, windows;
	struct followed_counter counter;
	double counted_rate; /* hits per ns of the pause before the last window; 0 if unknown */
	/* Since the last window ended. */
	double pause_ns;     /* on a CPU, and outside probes */
	double counted_hits; /* 0 if it has no counter of its own */
};

/* A zeroed one is empty. */
struct workers {
	VEC(struct worker) all;
	struct map index_of;	    /* one more than it */
	struct map constants;	    /* among the values that their counters are to take */
	struct map whole_processes; /* those that are one worker */
	VEC(u64) span_regions;	    /* of each own sample, the worker and the region of its code */
	struct map pause_regions;   /* how many samples each such pair has, since the last window */
};

void workers_deinit(struct workers *workers);
/* Returns the index of its worker. */
u32 workers_add(struct workers *workers, const struct progress_sample *sample, bool is_user_task,
		u64 period_ns);

/* These two end a span, in which all together used `cpu_ns`. */
void workers_end_traced_span(struct workers *workers, u64 cpu_ns);
void workers_end_paused_span(struct workers *workers, u64 cpu_ns);
void workers_end_window(struct workers *workers);

struct worker_mix {
	double factor;	 /* for an estimate that took them all to be slowed alike */
	bool may_be_low; /* the probes left too little of some one's work to go by */
};

/* Of a paused span that has yet to be ended. */
struct worker_mix workers_mix(const struct workers *workers, double recovery_ns);
/* The hits of all in such a span. `guess` is how many there are at the pace of the last pause. */
double workers_follow(struct workers *workers, u64 cpu_ns, double guess, double familiar_share);

struct counted_hits {
	double all;	    /* 0 if the counters show too little */
	double by_likeness; /* the part that is of workers which only run the same code */
};

/* In the pause before the window that ends. */
struct counted_hits workers_counted_hits(const struct workers *workers);
