/*
 * The hash table of the hot paths: u64 to u64, with open addressing. A zeroed one is empty.
 * The value 0 means "absent", so it cannot be stored.
 */
#pragma once

#include "base/alloc.h"

struct map_slot {
	u64 key;
	u64 value;
};

struct map {
	struct map_slot *slots;
	size_t capacity; /* 0 or a power of two */
	size_t count;
};

/* Random for each run, so that a file cannot be built to make its keys collide. */
extern u64 hash_seed;

static inline size_t map_home(const struct map *map, u64 key)
{
	unsigned __int128 product = (unsigned __int128)(key ^ hash_seed) * 0x9e3779b97f4a7c15;

	return ((u64)(product >> 64) ^ (u64)product >> 7) & (map->capacity - 1);
}

static inline u64 map_get(const struct map *map, u64 key)
{
	if (!map->count)
		return 0;
	for (size_t at = map_home(map, key);; at = (at + 1) & (map->capacity - 1))
		if (!map->slots[at].value || map->slots[at].key == key)
			return map->slots[at].value;
}

void map_put(struct map *map, u64 key, u64 value);
void map_remove(struct map *map, u64 key);
void map_deinit(struct map *map);

#define auto_map __attribute__((cleanup(map_deinit)))

static inline void *map_get_pointer(const struct map *map, u64 key)
{
	return (void *)(uintptr_t)map_get(map, key);
}

static inline void map_put_pointer(struct map *map, u64 key, const void *pointer)
{
	map_put(map, key, (uintptr_t)pointer);
}

static inline void *map_slot_pointer(const struct map_slot *slot)
{
	return (void *)(uintptr_t)slot->value;
}

/* The object with that key. If there is none, a zeroed one of that size is added. */
static inline void *map_get_or_allocate(struct map *map, u64 key, size_t size)
{
	void *object = map_get_pointer(map, key);

	if (!object)
		map_put_pointer(map, key, object = xcalloc(1, size));
	return object;
}

#define map_get_or_new(map, key, type) ((type *)map_get_or_allocate(map, key, sizeof(type)))

/* The next used slot after `slot`, or the first if that is NULL. */
struct map_slot *map_next(const struct map *map, const struct map_slot *slot);

/* In no particular order. The map must not change meanwhile. */
#define map_for_each(slot, map) \
	for (struct map_slot *slot = map_next(map, NULL); slot; (slot) = map_next(map, slot))

/* The same for a map of pointers to `type`, with `each` as the pointer. */
#define map_for_each_pointer(type, each, map)                                       \
	for (type * each, *each##_slot = (void *)map_next(map, NULL);               \
	     each##_slot && ((each) = map_slot_pointer((const void *)each##_slot)); \
	     each##_slot = (void *)map_next(map, (const void *)each##_slot))

/* Calls `destroy` for each of its pointers, and empties it. */
#define map_destroy(map, destroy)                         \
	do {                                              \
		map_for_each(slot_, map)                  \
			destroy(map_slot_pointer(slot_)); \
		map_deinit(map);                          \
	} while (0)
