#include "os/places.h"

#include <limits.h>
#include <xxhash.h>

#include "base/text.h"
#include "base/units.h"

#define MAX_ATTEMPTS 8
#define MAX_REMEMBERED 4096

void places_init(struct places *places)
{
	*places = (struct places){0};
	containers_init(&places->containers);
}

void places_deinit(struct places *places)
{
	containers_deinit(&places->containers);
	interner_deinit(&places->texts);
	interner_deinit(&places->distinct);
	map_deinit(&places->by_cgroups);
	map_deinit(&places->attempts);
}

static const char *keep(struct places *places, const char *text, size_t limit)
{
	return text ? interner_data(&places->texts,
				    interner_add(&places->texts, text, strnlen(text, limit)))
		    : NULL;
}

/* Without its runtime's files, a container still shows in the name of its cgroup. */
static const char *find_hex_id(struct places *places, const char *path)
{
	auto_free char *copy = xstrdup(path);
	const char *id = NULL;

	/* Podman's and CRI-O's monitors have cgroups that are named after their containers. */
	if (strstr(path, "conmon"))
		return NULL;
	for (char *rest = copy, *word; (word = strsep(&rest, "/-:."));)
		if (is_hex_id(word))
			id = word;
	return keep(places, id, PATH_MAX);
}

/* Returns whether a runtime knows it. */
static bool describe(struct places *places, const char *cgroups, const char *path,
		     struct place *place)
{
	const struct container *container = containers_find(&places->containers, cgroups);
	auto_free char *unit = cgroup_unit(cgroups);

	*place = (struct place){keep(places, path, PATH_MAX), keep(places, unit, PATH_MAX)};
	if (!container) {
		place->container_id = find_hex_id(places, path);
		place->container = keep(places, place->container_id, SHORT_ID_SIZE);
		return false;
	}
	place->container_id = keep(places, container->state.id, PATH_MAX);
	place->container = keep(places, container->state.name, PATH_MAX);
	place->pod = keep(places, container->state.pod, PATH_MAX);
	place->namespace = keep(places, container->state.namespace, PATH_MAX);
	return true;
}

static bool has_own_mounts(u32 pid)
{
	return are_different_files("/proc/self/ns/mnt",
				   format_caption("/proc/%u/ns/mnt", pid).text);
}

const struct place *places_of_process(struct places *places, u32 pid)
{
	auto_buffer struct buffer storage = {0};
	const char *cgroups = read_text(&storage, "/proc/%u/cgroup", pid);
	const struct cgroup_mounts *mounts = &places->containers.mounts;
	int hierarchy;

	if (!cgroups)
		return NULL;

	auto_free char *path = cgroup_main_path(mounts, cgroups, &hierarchy);
	auto_free char *directory = cgroup_directory(mounts, hierarchy, path);
	u64 key = XXH3_64bits_withSeed(cgroups, strlen(cgroups), cgroup_id(directory));
	u64 attempts = map_get(&places->attempts, key);
	struct place place;

	/* A runtime writes its files only after the container's first process has entered it. */
	if (attempts && (attempts >= MAX_ATTEMPTS || !has_own_mounts(pid)))
		return map_get_pointer(&places->by_cgroups, key);
	if (places->attempts.count >= MAX_REMEMBERED) {
		map_deinit(&places->attempts);
		map_deinit(&places->by_cgroups);
	}
	if (path)
		containers_scan(&places->containers);

	bool is_final = describe(places, cgroups, path ?: "/", &place) || !path;
	const struct place *kept = interner_data(
		&places->distinct, interner_add(&places->distinct, &place, sizeof(place)));

	map_put(&places->attempts, key, is_final ? MAX_ATTEMPTS : attempts + 1);
	map_put_pointer(&places->by_cgroups, key, kept);
	return kept;
}
