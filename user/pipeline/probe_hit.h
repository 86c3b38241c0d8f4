/* A probe's record, taken apart. */
#pragma once

#include "collect/probes/site_store.h"
#include "features/calls/open_calls.h"

/* It points into the record. */
struct probe_hit {
	const struct probe_record *record;
	const struct stored_plan *plan;
	const struct planned_site *site;
	struct call_moment at;
	const struct probe_counters *counters; /* or NULL */
	size_t value_count;
	struct read_value values[MAX_SITE_READINGS];
};

void probe_hit_init(struct probe_hit *hit, const struct probe_record *record,
		    const struct site_store *store, u32 counters);
