#include "base/map.h"

#include <sys/random.h>

u64 hash_seed;

__attribute__((constructor)) static void choose_seed(void)
{
	if (getrandom(&hash_seed, sizeof(hash_seed), GRND_NONBLOCK) < 0)
		hash_seed = (uintptr_t)&hash_seed;
}

static struct map_slot *find_slot(const struct map *map, u64 key)
{
	size_t at = map_home(map, key);

	while (map->slots[at].value && map->slots[at].key != key)
		at = (at + 1) & (map->capacity - 1);
	return &map->slots[at];
}

static void grow(struct map *map)
{
	struct map old = *map;

	map->capacity = old.capacity ? old.capacity * 2 : 16;
	map->slots = xcalloc(map->capacity, sizeof(*map->slots));
	for (size_t i = 0; i < old.capacity; i++)
		if (old.slots[i].value)
			*find_slot(map, old.slots[i].key) = old.slots[i];
	free(old.slots);
}

void map_put(struct map *map, u64 key, u64 value)
{
	if (map->count * 3 >= map->capacity * 2)
		grow(map);

	struct map_slot *slot = find_slot(map, key);

	map->count += !slot->value;
	*slot = (struct map_slot){key, value};
}

void map_remove(struct map *map, u64 key)
{
	if (!map_get(map, key))
		return;

	size_t mask = map->capacity - 1;
	size_t hole = find_slot(map, key) - map->slots;

	/* Move back every later key of the run that would otherwise be cut off from its home. */
	for (size_t at = (hole + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
		size_t home = map_home(map, map->slots[at].key);

		if (((at - home) & mask) >= ((at - hole) & mask)) {
			map->slots[hole] = map->slots[at];
			hole = at;
		}
	}
	map->slots[hole].value = 0;
	map->count--;
}

struct map_slot *map_next(const struct map *map, const struct map_slot *slot)
{
	for (size_t at = slot ? (size_t)(slot - map->slots) + 1 : 0; at < map->capacity; at++)
		if (map->slots[at].value)
			return &map->slots[at];
	return NULL;
}

void map_deinit(struct map *map)
{
	free(map->slots);
	*map = (struct map){0};
}
