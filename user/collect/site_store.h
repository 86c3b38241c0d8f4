/*
 * Numbers the sites of plans, and gives them to BPF. A stored plan stays as it is until the run
 * ends, so any thread may read it, by the number that a record carries. One thread adds to it.
 */
#pragma once

#include "collect/programs.h"
#include "planner/plan.h"

struct stored_plan {
	struct plan plan;
	u32 first_site;
	u64 file_key;
	char *path;
};

struct site_store;

struct site_store *site_store_create(const struct programs *programs, struct error *error);
void site_store_destroy(struct site_store *store);

/* Takes over the plan, unless it fails. */
const struct stored_plan *site_store_add(struct site_store *store, struct plan *plan, u64 file_key,
					 const char *path, struct error *error);
const struct stored_plan *site_store_plan_of(const struct site_store *store, u32 site);

static inline const struct planned_site *stored_site(const struct stored_plan *stored, u32 site)
{
	return &stored->plan.sites.items[site - stored->first_site];
}

/* A return address in a file. With PID 0, its landing goes in wherever the function's probes do. */
struct landing_key {
	u64 pid, file_key, return_address;
};

void site_store_note_landing(struct site_store *store, struct landing_key key, u64 attached_at);
/* Since when the process has had a landing there; UINT64_MAX if it has none. */
u64 site_store_landing_time(struct site_store *store, struct landing_key key);
