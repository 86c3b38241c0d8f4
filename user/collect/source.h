/*
 * A source is how a feature collects: what it loads into the kernel, what it does on the draining
 * thread, and where it puts probes. It produces records, which the feature's decoder reads.
 *
 * One thread at a time makes the calls, in the order of the table of features. Any member may be
 * NULL. Nothing here may block for long: meanwhile the rings fill.
 *
 * To add one:
 *   1. Say in configure() whether the options ask for it, what it records, and which parts of BPF
 *      and plans of probes it uses.
 *   2. List the kinds of its records that may be dropped when the reader falls behind.
 *   3. Record only between start() and stop(), which come again around each idle interval.
 *   4. Report what is still going on in flush(), so that each window's sums are whole.
 */
#pragma once

#include "collect/checks.h"
#include "collect/collector.h"

/* What the sources of a run ask of the core, together. */
struct source_needs {
	/* Draining sooner than this would bring nothing. A source can only lower it. */
	u64 drain_interval;
	bool early_tables; /* unwind tables go to BPF as files are mapped, and not on demand */
	bool has_probes;
	struct program_options bpf; /* see collect/bpf_part.h */
	struct probe_needs probes;

	struct run run;	     /* what will be recorded */
	const char *sampler; /* the name of the perf event that takes samples, or NULL */

	/* Words for the user, any of which may be NULL. */
	const char *scope;	    /* what follows the rate in "Profiling nginx at 99 Hz" */
	const char *means;	    /* what follows that if there are no probes */
	const char *without_probes; /* what else to give, where probes are refused */
	const char *if_empty;	    /* why nothing was seen: see explain_if_empty() */
	int if_empty_rank;

	u32 used;   /* a bit for each feature's source */
	u8 feature; /* whose source is being asked */
};

struct source {
	const struct record_type *records; /* ended by a zeroed one */

	/* Adds to `needs`. Returns whether the run uses it; if not, it gets no other call. */
	bool (*configure)(const struct collector_options *options, struct source_needs *needs);

	/* Before a command starts. Adds files that it will map, and "NAME=VALUE" for it. */
	void (*prepare_command)(const struct collector_options *options, path_list *files,
				path_list *environment);

	/* For `profbpf doctor`: with `of_bpf` if programs can be loaded, and then without. */
	void (*examine)(struct doctor *doctor, bool of_bpf);

	size_t state_size; /* the state begins zeroed */
	/* Before BPF is loaded. `records` is where it may append its own, until deinit(). */
	bool (*init)(void *state, const struct collector_options *options, struct buffer *records,
		     struct error *error);
	bool (*attach)(void *state, struct programs *programs, struct error *error);
	/* Even if one of those two has failed. */
	void (*deinit)(void *state);

	void (*start)(void *state, u64 time);
	void (*stop)(void *state);
	/* At the end of a window, and after stop(): reports all up to that time. */
	void (*flush)(void *state, u64 time);

	/* These two return when they must be called again, at the latest. */

	/* After each drain, while it is started. */
	u64 (*after_drain)(void *state, const struct batches *batches);
	/* Whenever the thread is about to sleep: for what is due far more often than a drain. */
	u64 (*before_sleep)(void *state);

	void (*cpus_changed)(void *state);  /* some have gone on or off line */
	void (*targets_added)(void *state); /* processes that were already running */
};

struct source_needs source_needs(const struct collector_options *options);
/* For configure(). See collect/probes/plan_type.h. */
void use_plan(struct source_needs *needs, struct plan_use use);
/* The same. The explanation of the highest rank is given. */
void explain_if_empty(struct source_needs *needs, int rank, const char *text);
