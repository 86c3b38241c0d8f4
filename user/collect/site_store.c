#include "collect/site_store.h"

#include <sys/mman.h>
#include <xxhash.h>

#include "base/units.h"

#define SITES_SIZE (MAX_PROBE_SITES * sizeof(struct probe_site))
#define READINGS_SIZE (MAX_PROBE_READINGS * sizeof(struct reading))

struct site_store {
	struct probe_site *sites; /* BPF's */
	struct reading *readings; /* the same */
	size_t site_count, reading_count;
	VEC(struct stored_plan *) plans;
	struct map subject_ids;

	pthread_mutex_t lock;
	struct map landings; /* to the time + 1 */

	const struct stored_plan *plan_of[MAX_PROBE_SITES];
};

_Static_assert(sizeof(struct probe_site) % 8 == 0 && sizeof(struct reading) % 8 == 0,
	       "an array map pads its elements to 8 bytes");

static void *map_array(int fd, size_t size)
{
	void *array = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return array == MAP_FAILED ? NULL : array;
}

struct site_store *site_store_create(const struct programs *programs, struct error *error)
{
	struct site_store *store = NEW(struct site_store);

	pthread_mutex_init(&store->lock, NULL);
	store->sites = map_array(programs_descriptors(programs)->probe_sites, SITES_SIZE);
	store->readings = map_array(programs_descriptors(programs)->probe_readings, READINGS_SIZE);
	if (store->sites && store->readings)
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
		free((*stored)->path);
		free(*stored);
	}
	vec_deinit(&store->plans);
	if (store->sites)
		munmap(store->sites, SITES_SIZE);
	if (store->readings)
		munmap(store->readings, READINGS_SIZE);
	map_deinit(&store->subject_ids);
	map_deinit(&store->landings);
	pthread_mutex_destroy(&store->lock);
	free(store);
}

/* Subjects that share a number only compete for stacks. */
static u32 subject_id(struct site_store *store, const struct subject *subject)
{
	if (!map_get(&store->subject_ids, (uintptr_t)subject))
		map_put(&store->subject_ids, (uintptr_t)subject, store->subject_ids.count + 1);
	return map_get(&store->subject_ids, (uintptr_t)subject) % MAX_PROBE_SUBJECTS;
}

const struct stored_plan *site_store_add(struct site_store *store, struct plan *plan, u64 file_key,
					 const char *path, struct error *error)
{
	if (plan->sites.count > MAX_PROBE_SITES - store->site_count ||
	    plan->readings.count > MAX_PROBE_READINGS - store->reading_count) {
		error_set(error,
			  "%s needs too many probes; a run can have %s, which can read %s values",
			  path, format_count(MAX_PROBE_SITES).text,
			  format_count(MAX_PROBE_READINGS).text);
		return NULL;
	}

	struct stored_plan *stored = NEW(struct stored_plan);

	*stored = (struct stored_plan){*plan, store->site_count, file_key, xstrdup(path)};
	*plan = (struct plan){0};
	vec_push(&store->plans, stored);
	vec_for_each(site, &stored->plan.sites) {
		struct probe_site probe = site->probe;

		probe.first_reading += store->reading_count;
		probe.subject = role_begins(probe.role) ? subject_id(store, site->subject) : 0;
		store->sites[store->site_count] = probe;
		store->plan_of[store->site_count++] = stored;
	}
	vec_for_each(reading, &stored->plan.readings)
		store->readings[store->reading_count++] = *reading;
	return stored;
}

const struct stored_plan *site_store_plan_of(const struct site_store *store, u32 site)
{
	return store->plan_of[site];
}

static u64 hash_of(struct landing_key key)
{
	return XXH3_64bits_withSeed(&key, sizeof(key), hash_seed);
}

void site_store_note_landing(struct site_store *store, struct landing_key key, u64 attached_at)
{
	pthread_mutex_lock(&store->lock);
	map_put(&store->landings, hash_of(key), attached_at + 1);
	pthread_mutex_unlock(&store->lock);
}

u64 site_store_landing_time(struct site_store *store, struct landing_key key)
{
	pthread_mutex_lock(&store->lock);

	u64 own = map_get(&store->landings, hash_of(key)) - 1;

	key.pid = 0;

	u64 shared = map_get(&store->landings, hash_of(key)) - 1;

	pthread_mutex_unlock(&store->lock);
	return min_u64(own, shared);
}
