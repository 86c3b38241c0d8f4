#include "collect/overhead/detaching.h"

/* Of the cost. Beyond it, windows are needed whatever functions are left. */
#define MAX_OTHER_PART 0.5
#define LEAST_OPTIONAL_PART 0.6

struct hot_site {
	u64 rank; /* the cost that goes with it */
	u64 cost;
	u32 number;
	bool is_shared;
};

struct ranking {
	VEC(struct hot_site) hot; /* of functions */
	struct map own_costs;	  /* by probe target, of the sites that it shares with none */
	u64 cost, other_cost;
	VEC(const struct probe_target *) dropped; /* the hottest first */
};

static bool is_of_function(const struct planned_site *site)
{
	return !(site->probe.flags & SITE_CALIBRATES) &&
	       (site->probe.role == PROBE_ENTER || site->probe.role == PROBE_EXIT ||
		site->probe.role == PROBE_RETURN_SITE);
}

double lasting_part_of_cost(const struct site_store *store)
{
	u64 all = 0, lasting = 0;

	for (u32 number = 0; number < site_store_count(store); number++) {
		u64 cost = site_store_recent_cost(store, number);

		all += cost;
		lasting += site_store_probe(store, number)->generation == SITE_IS_OFF ? 0 : cost;
	}
	return all ? (double)lasting / (double)all : 1;
}

static void rank_sites(struct ranking *ranking, const struct site_store *store)
{
	for (u32 number = 0; number < site_store_count(store); number++) {
		const struct planned_site *site = site_store_site(store, number);
		u64 cost = site_store_recent_cost(store, number);
		u64 key = (uintptr_t)site->target;

		if (!cost || site_store_probe(store, number)->generation == SITE_IS_OFF)
			continue;
		ranking->cost += cost;
		ranking->other_cost += is_of_function(site) ? 0 : cost;
		if (is_of_function(site))
			vec_push(&ranking->hot, {cost, cost, number, site->sharers.count});
		if (is_of_function(site) && !site->sharers.count)
			map_put(&ranking->own_costs, key, map_get(&ranking->own_costs, key) + cost);
	}
	vec_for_each(hot, &ranking->hot)
		if (!hot->is_shared)
			hot->rank = map_get(&ranking->own_costs,
					    (uintptr_t)site_store_site(store, hot->number)->target);
	vec_sort(&ranking->hot, compare_leading_u64);
}

static void drop_function(struct ranking *ranking, struct probe_target *function)
{
	if (function->is_detached)
		return;
	ranking->cost -= map_get(&ranking->own_costs, (uintptr_t)function);
	function->is_detached = true;
	vec_push(&ranking->dropped, function);
}

static bool is_needed(const struct planned_site *site)
{
	return !site->target->is_detached ||
	       vec_find(sharer, &site->sharers, !(*sharer)->is_detached);
}

static void choose_functions(struct ranking *ranking, const struct site_store *store,
			     double kept_part)
{
	double affordable = kept_part * (double)ranking->cost + (double)ranking->other_cost;

	do {
		const struct hot_site *hot = &ranking->hot.items[--ranking->hot.count];
		const struct planned_site *site = site_store_site(store, hot->number);

		ranking->cost -= hot->is_shared ? hot->cost : 0;
		drop_function(ranking, site->target);
		vec_for_each(sharer, &site->sharers)
			drop_function(ranking, *sharer);
	} while (ranking->hot.count && (double)ranking->cost > affordable);
}

static void disable_sites(const struct ranking *ranking, struct site_store *store,
			  site_numbers *entries)
{
	auto_map struct map entry_of = {0}; /* by probe target, to the number + 1 */

	for (u32 number = 0; number < site_store_count(store); number++) {
		const struct planned_site *site = site_store_site(store, number);

		if (is_of_function(site) && !is_needed(site))
			site_store_disable(store, number);
		if (site->probe.role == PROBE_ENTER)
			map_put(&entry_of, (uintptr_t)site->target, number + 1);
	}
	vec_for_each(function, &ranking->dropped)
		if (map_get(&entry_of, (uintptr_t)*function))
			vec_push(entries, map_get(&entry_of, (uintptr_t)*function) - 1);
}

bool detach_hot_functions(struct site_store *store, double kept_part, site_numbers *entries)
{
	struct ranking ranking = {0};

	rank_sites(&ranking, store);

	bool helps = ranking.hot.count && ranking.other_cost <= MAX_OTHER_PART * ranking.cost;

	if (helps) {
		choose_functions(&ranking, store, kept_part);
		disable_sites(&ranking, store, entries);
	}
	vec_deinit(&ranking.hot);
	vec_deinit(&ranking.dropped);
	map_deinit(&ranking.own_costs);
	return helps;
}

bool detach_optional_sites(struct site_store *store)
{
	u64 all = 0, optional = 0;

	for (u32 number = 0; number < site_store_count(store); number++) {
		u64 cost = site_store_recent_cost(store, number);

		all += cost;
		optional += site_store_site(store, number)->is_optional ? cost : 0;
	}
	return (double)optional > LEAST_OPTIONAL_PART * (double)all &&
	       site_store_disable_optional(store);
}

bool detach_start_triggers(struct site_store *store)
{
	bool has_detached = false;

	for (u32 number = 0; number < site_store_count(store); number++)
		if ((site_store_site(store, number)->probe.flags & (SITE_STARTS | SITE_STOPS)) ==
		    SITE_STARTS)
			has_detached |= site_store_disable(store, number);
	return has_detached;
}
