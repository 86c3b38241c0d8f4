#include "collect/probes/site_store.h"

#include <sys/mman.h>
#include <xxhash.h>

#include "base/units.h"
#include "os/thread.h"

#define SITES_SIZE (MAX_PROBE_SITES * sizeof(struct probe_site))
#define ARGS_SIZE (MAX_PROBE_ARGS * sizeof(struct fetch_arg))
#define WORDS_SIZE (MAX_PROBE_WORDS * sizeof(u64))
#define LEAST_GROUP_SIZE 64
#define MAX_GROUPS 48	    /* of a plan */
#define DISABLED UINT64_MAX /* in place of a PID, for a return site that was disabled */

struct site_store {
	struct probe_site *sites; /* BPF's */
	struct fetch_arg *args;	  /* the same */
	u64 *words;		  /* the same */
	size_t site_count, arg_count, word_count;
	VEC(struct stored_plan *) plans;
	struct map target_ids;
	volatile struct probe_control *control;
	bool links_hold_many, may_detach;
	/* Those that have lost sites since they were linked: to the hits of those sites, plus 1. */
	struct map thinned_groups;

	_Atomic bool optional_are_offered;
	_Atomic u64 optional_until; /* 0 while they last */

	pthread_mutex_t lock;
	struct map return_sites; /* to the time + 1 */
	struct map matched_patterns;

	const struct stored_plan *plan_of[MAX_PROBE_SITES];
};

_Static_assert(sizeof(struct probe_site) % 8 == 0 && sizeof(struct fetch_arg) % 8 == 0,
	       "an array map pads its elements to 8 bytes");

static void *map_array(int fd, size_t size)
{
	void *array = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return array == MAP_FAILED ? NULL : array;
}

struct site_store *site_store_create(const struct programs *programs, bool may_detach,
				     struct error *error)
{
	struct site_store *store = NEW(struct site_store);

	store->control = &programs_shared(programs)->probe_control;
	store->may_detach = may_detach;
	store->links_hold_many = programs_options(programs)->has_multi_links;
	store->sites = map_array(programs_fd(programs, "probe_sites"), SITES_SIZE);
	store->args = map_array(programs_fd(programs, "probe_args"), ARGS_SIZE);
	store->words = map_array(programs_fd(programs, "probe_words"), WORDS_SIZE);
	if (store->sites && store->args && store->words)
		return store;
	error_errno(error, "cannot map the table of probes");
	site_store_destroy(store);
	return NULL;
}

void site_store_destroy(struct site_store *store)
{
	if (!store)
		return;
	vec_for_each(stored, &store->plans) {
		plan_deinit(&(*stored)->plan);
		vec_deinit(&(*stored)->groups);
		free((*stored)->group_of);
		free((*stored)->path);
		free(*stored);
	}
	vec_deinit(&store->plans);
	if (store->sites)
		munmap(store->sites, SITES_SIZE);
	if (store->args)
		munmap(store->args, ARGS_SIZE);
	if (store->words)
		munmap(store->words, WORDS_SIZE);
	map_deinit(&store->target_ids);
	map_deinit(&store->thinned_groups);
	map_deinit(&store->return_sites);
	map_deinit(&store->matched_patterns);
	free(store);
}

/* Probe targets that share a number only compete for stacks. */
static u32 target_id(struct site_store *store, const struct probe_target *target)
{
	if (!map_get(&store->target_ids, (uintptr_t)target))
		map_put(&store->target_ids, (uintptr_t)target, store->target_ids.count + 1);
	return map_get(&store->target_ids, (uintptr_t)target) % MAX_PROBE_TARGETS;
}

/*
 * The kernel visits every process that maps a file for each site attached or detached, so a large
 * link is slow to replace. But each link takes a tenth of a second to close.
 */
static size_t group_size(const struct site_store *store, size_t sites)
{
	if (!store->links_hold_many)
		return 1;
	return store->may_detach ? max_u64(LEAST_GROUP_SIZE, sites / MAX_GROUPS + 1) : sites;
}

/* The sites at one address share a link, as replacing one of two would change their order. */
static void form_groups(const struct site_store *store, struct stored_plan *stored)
{
	size_t count = stored->plan.sites.count, size = group_size(store, count);
	auto_map struct map by_address = {0};

	stored->group_of = xcalloc(count, sizeof(u32));
	for (size_t i = count; i--;) {
		u64 address = stored->plan.sites.items[i].address;
		u64 known = size > 1 ? map_get(&by_address, address) : 0;

		stored->group_of[i] = known ? known - 1 : stored->first_site + i / size * size;
		map_put(&by_address, address, stored->group_of[i] + 1);
	}
	for (size_t i = 0; i < count; i += size)
		vec_push(&stored->groups, stored->first_site + i);
}

static void store_args(struct site_store *store, const struct plan *plan)
{
	vec_for_each(planned, &plan->args) {
		struct fetch_arg arg = *planned;

		if (arg.size.kind == OPERAND_TABLE)
			arg.size.offset += (i32)store->word_count;
		store->args[store->arg_count++] = arg;
	}
	vec_for_each(word, &plan->words)
		store->words[store->word_count++] = *word;
}

const struct stored_plan *site_store_add(struct site_store *store, struct plan *plan, u64 file_key,
					 const char *path, struct error *error)
{
	if (plan->sites.count > MAX_PROBE_SITES - store->site_count ||
	    plan->args.count > MAX_PROBE_ARGS - store->arg_count ||
	    plan->words.count > MAX_PROBE_WORDS - store->word_count) {
		error_set(error,
			  "%s needs too many probes; a run can have %s, which can read %s values",
			  path, format_count(MAX_PROBE_SITES).text,
			  format_count(MAX_PROBE_ARGS).text);
		return NULL;
	}

	struct stored_plan *stored = NEW(struct stored_plan);

	*stored = (struct stored_plan){*plan, store->site_count, file_key, xstrdup(path)};
	*plan = (struct plan){0};
	vec_push(&store->plans, stored);
	form_groups(store, stored);
	vec_for_each(site, &stored->plan.sites) {
		struct probe_site probe = site->probe;

		probe.first_arg += store->arg_count;
		probe.target = role_begins(probe.role) ? target_id(store, site->target) : 0;
		store->sites[store->site_count] = probe;
		store->plan_of[store->site_count++] = stored;
	}
	store_args(store, &stored->plan);
	return stored;
}

const struct stored_plan *site_store_plan_of(const struct site_store *store, u32 site)
{
	return store->plan_of[site];
}

void site_store_note_match(struct site_store *store, const char *pattern)
{
	hold_lock(&store->lock);
	map_put(&store->matched_patterns, (uintptr_t)pattern, true);
}

bool site_store_has_match(struct site_store *store, const char *pattern)
{
	hold_lock(&store->lock);
	return map_get(&store->matched_patterns, (uintptr_t)pattern);
}

void site_store_offer_optional(struct site_store *store)
{
	store->optional_are_offered = true;
}

bool site_store_disable_optional(struct site_store *store)
{
	if (!store->optional_are_offered)
		return false;
	store->optional_until = store->optional_until ?: monotonic_now();
	for (u32 site = 0; site < store->site_count; site++)
		if (site_store_site(store, site)->is_optional)
			site_store_disable(store, site);
	return true;
}

bool site_store_has_optional(const struct site_store *store, u64 time)
{
	return time < (store->optional_until ?: UINT64_MAX);
}

static u64 hash_of(struct return_site_key key)
{
	return XXH3_64bits_withSeed(&key, sizeof(key), hash_seed);
}

void site_store_note_return_site(struct site_store *store, struct return_site_key key,
				 u64 attached_at)
{
	hold_lock(&store->lock);
	map_put(&store->return_sites, hash_of(key), attached_at + 1);
}

u32 site_store_count(const struct site_store *store)
{
	return store->site_count;
}

void site_store_ask_to_resend(struct site_store *store)
{
	for (u32 site = __atomic_load_n(&store->site_count, __ATOMIC_RELAXED); site--;)
		__atomic_fetch_and(&store->sites[site].flags, ~SITE_SENT_ONCE, __ATOMIC_RELAXED);
}

const struct probe_site *site_store_probe(const struct site_store *store, u32 site)
{
	return &store->sites[site];
}

u64 site_store_recent_cost(const struct site_store *store, u32 site)
{
	const struct probe_site *probe = &store->sites[site];

	return probe->recent_hits * store->control->hit_costs[probe->cost];
}

void site_store_forget_hits(struct site_store *store)
{
	for (size_t i = 0; i < store->site_count; i++)
		if (store->sites[i].recent_hits)
			store->sites[i].recent_hits = 0;
}

bool site_store_disable(struct site_store *store, u32 site)
{
	const struct stored_plan *stored = store->plan_of[site];
	const struct planned_site *planned = stored_site(stored, site);
	struct return_site_key key = {DISABLED, stored->file_key, planned->return_address};
	u32 group = stored->group_of[site - stored->first_site];

	if (store->sites[site].generation == SITE_IS_OFF)
		return false;
	store->sites[site].generation = store->sites[site].old_generation = SITE_IS_OFF;
	map_put(&store->thinned_groups, group,
		(map_get(&store->thinned_groups, group) ?: 1) + store->sites[site].recent_hits);
	/* Other functions' calls may have ended there too. */
	if (planned->probe.role == PROBE_RETURN_SITE)
		site_store_note_return_site(store, key, 0);
	return true;
}

/* The first site at an address pays for its trap. `unpaid` has the costs of those that are off. */
static void pass_on_cost(struct probe_site *probe, u64 address, struct map *unpaid)
{
	if (probe->generation == SITE_IS_OFF && probe->cost != COST_SHARED) {
		map_put(unpaid, address, probe->cost + 1);
	} else if (probe->generation != SITE_IS_OFF && map_get(unpaid, address)) {
		probe->cost = map_get(unpaid, address) - 1;
		map_remove(unpaid, address);
	}
}

bool site_store_begin_relinking(struct site_store *store, u32 *group)
{
	u32 generation = store->control->generation + 1;
	auto_map struct map unpaid = {0};
	u64 most = 0;

	map_for_each(slot, &store->thinned_groups) {
		*group = slot->value > most ? slot->key : *group;
		most = max_u64(most, slot->value);
	}
	/* A site that is merely ignored still costs its trap, but harms no count. */
	if (!most || generation == MAX_LINK_GENERATIONS)
		return false;
	map_remove(&store->thinned_groups, *group);

	const struct stored_plan *stored = store->plan_of[*group];

	for (size_t i = 0; i < stored->plan.sites.count; i++) {
		struct probe_site *probe = &store->sites[stored->first_site + i];

		if (stored->group_of[i] != *group)
			continue;
		pass_on_cost(probe, stored->plan.sites.items[i].address, &unpaid);
		if (probe->generation == SITE_IS_OFF)
			continue;
		probe->old_generation = probe->generation;
		__atomic_store_n(&probe->generation, generation, __ATOMIC_RELEASE);
	}
	return true;
}

void site_store_end_relinking(struct site_store *store)
{
	store->control->generation++;
}

u64 site_store_return_site_time(struct site_store *store, struct return_site_key key)
{
	struct return_site_key shared = {0, key.file_key, key.return_address};
	struct return_site_key disabled = {DISABLED, key.file_key, key.return_address};

	hold_lock(&store->lock);
	if (map_get(&store->return_sites, hash_of(disabled)))
		return UINT64_MAX;
	return min_u64(map_get(&store->return_sites, hash_of(key)) - 1,
		       map_get(&store->return_sites, hash_of(shared)) - 1);
}
