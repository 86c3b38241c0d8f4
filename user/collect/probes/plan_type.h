/*
 * A plan type is one purpose for which a feature probes. Each file that a target maps gets a plan
 * of each type, once, which is then attached to every process that needs it. The feature's decoder
 * gets the hits of its sites. The probes' thread makes all the calls.
 *
 * To add one:
 *   1. Write plan(), with planner/hook_plan.h, and call use_plan() from the source's configure().
 *   2. Choose its order among the others'. Where two sites are at one address, the one that was
 *      attached last fires first.
 *   3. Report what the probes cannot see in report_gaps(), so that no count passes for whole.
 */
#pragma once

#include "planner/function_names.h"
#include "planner/plan.h"

#define MAX_PLAN_TYPES 16

struct code;
struct collector_options;
struct feature;
struct probed_process;

/* Of one feature, over all files so far. Its plan() keeps them. */
struct plan_totals {
	size_t matched;			/* functions */
	bool has_found;			/* anything to probe */
	const char *if_none;		/* in place of the use's, or NULL */
	struct pattern_state *patterns; /* of its use that has any */
};

struct file_planning {
	const struct collector_options *options;
	struct plan *plan;
	struct binary *binary;	   /* its names are loaded */
	const match_list *matches; /* of the patterns; if there are any, all of it is loaded */
	bool may_probe_returns;
	struct plan_totals *totals;
	struct map *states; /* of the file: base/states.h */
};

struct plan_type {
	/*
	 * The lowest is attached first. Types of the same order share a plan, and so have the same
	 * flags. Within a plan, the sites' roles decide.
	 */
	int order;
	bool stays_between_windows; /* when --max-overhead detaches the others */
	bool may_probe_returns;	    /* so it is made anew if that turns out to be unsafe */
	bool is_on_demand;	    /* it is made only once a process needs it */
	/* It only supports another: --list omits it, it is never late, and it stays attached. */
	bool is_auxiliary;
	const struct feature *decoded_by; /* if another feature's decoder gets the hits */

	/* Adds sites. If it fails, the run goes on with those that it has added. */
	bool (*plan)(const struct file_planning *planning, struct error *error);

	/* The rest may be NULL. */

	/* When a process's files have changed, and have their plans but for those on demand. */
	void (*update)(struct probed_process *process);
	bool (*is_needed)(struct probed_process *process); /* NULL if it always is */
	/* NULL for since it was mapped. 0 if that is unknown, and NEVER_NEEDED to pass it over. */
	u64 (*needed_since)(struct probed_process *process, const struct code *code);
	/* Appends losses, once for each mapping. Returns false if it is too early to say. */
	bool (*report_gaps)(struct probed_process *process, const struct code *code,
			    struct buffer *records);
	/* For a function with SITE_NEEDS_RETURN_SITES, which was seen to return to that address. */
	void (*plan_return_site)(const struct file_planning *planning, u64 return_address,
				 struct probe_target *callee);
};

#define NEVER_NEEDED UINT64_MAX

/* A type, as a run uses it. */
struct plan_use {
	const struct plan_type *type;
	const char *if_none; /* what to say if the feature finds nothing to probe; or NULL */
	/* If the user chooses its functions. Then the run fails unless some are found. */
	const char *option;
	const pattern_list *patterns, *excluded;
	u8 feature; /* its index, or MAX_FEATURES for the core's own */
};

/* What the sources of a run ask of the probes' machinery, together. */
struct probe_needs {
	struct plan_use plans[MAX_PLAN_TYPES]; /* in order */
	size_t plan_count;
	bool may_probe_returns; /* some plan may */
	bool takes_counters;	/* a hit that begins or ends a span has a struct probe_counters */
	bool may_detach_functions; /* the hottest, to keep within --max-overhead */
	/* A command must lose no hit, even if it then waits for tables or its probes cost more. */
	bool is_exact;
	const char *overhead_advice; /* in place of switching the limit off; or NULL */
};
