/*
 * Numbers the sites of plans, and gives them to BPF. A stored plan stays as it is until the run
 * ends, so any thread may read it, by the number in a record. One thread changes the store.
 */
#pragma once

#include "collect/programs.h"
#include "planner/plan.h"

struct stored_plan {
	struct plan plan;
	u32 first_site;
	u64 file_key;
	char *path;
	/*
	 * The sites of one group are attached and detached together, as one link. Its number is
	 * that of one of them. These are in the order in which to attach them.
	 */
	struct id_list groups;
	u32 *group_of; /* by site, from the plan's first */
};

struct site_store;

/* With `may_detach`, groups are small, so that a site can be detached quickly. */
struct site_store *site_store_create(const struct programs *programs, bool may_detach,
				     struct error *error);
void site_store_destroy(struct site_store *store);

/* Takes over the plan, unless it fails. */
const struct stored_plan *site_store_add(struct site_store *store, struct plan *plan, u64 file_key,
					 const char *path, struct error *error);
const struct stored_plan *site_store_plan_of(const struct site_store *store, u32 site);

static inline const struct planned_site *stored_site(const struct stored_plan *stored, u32 site)
{
	return &stored->plan.sites.items[site - stored->first_site];
}

static inline const struct planned_site *site_store_site(const struct site_store *store, u32 site)
{
	return stored_site(site_store_plan_of(store, site), site);
}

u32 site_store_count(const struct site_store *store);
/* As BPF has it. */
const struct probe_site *site_store_probe(const struct site_store *store, u32 site);
/* Of its hits since they were last forgotten, at the calibrated costs. */
u64 site_store_recent_cost(const struct site_store *store, u32 site);
void site_store_forget_hits(struct site_store *store);
/* The texts that only a site's first hits carry. Any thread may call this. */
void site_store_ask_to_resend(struct site_store *store);

/* BPF ignores the site from here on. Returns false if it did already. */
bool site_store_disable(struct site_store *store, u32 site);
/*
 * The links of its group are then replaced, the costliest group first. Attach the new ones between
 * these two calls, and close the old ones after the second. Each hit of the other sites counts once
 * all along. The first returns false once no such group is left.
 */
bool site_store_begin_relinking(struct site_store *store, u32 *group);
void site_store_end_relinking(struct site_store *store);

/* A name that came with a hit has matched that one of the user's patterns. For any thread. */
void site_store_note_match(struct site_store *store, const char *pattern);
bool site_store_has_match(struct site_store *store, const char *pattern);

/* From any thread: the run would lose less with the optional sites than to windows. */
void site_store_offer_optional(struct site_store *store);
/* Disables those sites. Returns false if they have not been offered. */
bool site_store_disable_optional(struct site_store *store);
/* From any thread: whether their hits of that time are all there. */
bool site_store_has_optional(const struct site_store *store, u64 time);

/* A return address in a file. With PID 0, it is probed wherever the function is. */
struct return_site_key {
	u64 pid, file_key, return_address;
};

void site_store_note_return_site(struct site_store *store, struct return_site_key key,
				 u64 attached_at);
/* Since when the process has had a return site there; UINT64_MAX if it has none. */
u64 site_store_return_site_time(struct site_store *store, struct return_site_key key);
