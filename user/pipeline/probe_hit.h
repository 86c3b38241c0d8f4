/* A probe's record, taken apart for the feature and the runtime that planned its site. */
#pragma once

#include "collect/probes/site_store.h"
#include "pipeline/live_tasks.h"
#include "planner/hook_plan.h"

/* Where and when a probe fired. */
struct probe_moment {
	u64 time;
	u64 user_task; /* with SITE_ON_TASK_STACK */
	u64 cfa;       /* the frame address, which identifies a call: see struct probe_site */
	u32 tid;
	u32 drops; /* if two moments agree on it, nothing was lost between them */
};

/* It points into the record. */
struct probe_hit {
	const struct probe_record *record;
	const struct stored_plan *plan;
	const struct planned_site *site;
	struct live_process *process;
	struct probe_moment at;
	const struct probe_counters *counters; /* or NULL */
	size_t value_count;
	struct read_value values[MAX_SITE_ARGS];

	/* These are 0, for a decoder to fill in before it hands the hit to a runtime. */
	u32 labels;
	struct named_stack stack;
};

/* All but `process`. */
void probe_hit_init(struct probe_hit *hit, const struct probe_record *record,
		    const struct site_store *store, bool takes_counters);
/* The one that holds its site, or NULL. */
const struct mapping *mapping_of_hit(const struct probe_hit *hit);
/* What is added to an address in the hit's file, for one in the process. */
u64 load_bias(const struct probe_hit *hit);
/* A text that was read, or NULL. The caller frees it. */
char *text_of(const struct read_value *read);
