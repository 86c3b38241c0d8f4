/* A probe's record, taken apart. */
#pragma once

#include "collect/probes/site_store.h"
#include "planner/hook_hit.h"

/* Where and when a probe fired. */
struct call_moment {
	u64 time;
	u64 user_task, level;
	u32 tid;
	u32 drops; /* if two moments agree on it, nothing was lost between them */
};

/* It points into the record. */
struct probe_hit {
	const struct probe_record *record;
	const struct stored_plan *plan;
	const struct planned_site *site;
	struct live_process *process;
	struct call_moment at;
	const struct probe_counters *counters; /* or NULL */
	size_t value_count;
	struct read_value values[MAX_SITE_READINGS];
};

/* All but `process`. */
void probe_hit_init(struct probe_hit *hit, const struct probe_record *record,
		    const struct site_store *store, u32 counters);
/* As a runtime gets it, but without labels and a stack. */
struct hook_hit hook_hit_of(const struct probe_hit *hit);
