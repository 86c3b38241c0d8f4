/*
 * Gives each distinct run of bytes a dense ID, from 0, and keeps one copy of it. Copies never
 * move, are aligned to 8 bytes and are followed by a NUL. A zeroed interner is empty.
 */
#pragma once

#include "base/map.h"
#include "base/vec.h"

#define INTERNER_CHUNK_SIZE (64 * KIB)
#define NOT_INTERNED UINT32_MAX

struct interned {
	const void *data;
	size_t size;
};

struct interner {
	VEC(struct interned) entries;
	struct map by_hash; /* to ID + 1 */
	VEC(char *) chunks;
	char *unused;
	size_t unused_size;
};

u32 interner_add(struct interner *interner, const void *data, size_t size);
/* Adds nothing, and may give NOT_INTERNED. */
u32 interner_find(const struct interner *interner, const void *data, size_t size);
void interner_deinit(struct interner *interner);

static inline const void *interner_data(const struct interner *interner, u32 id)
{
	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an ID means that there are entries
	return interner->entries.items[id].data;
}

/* A VEC with an item for each distinct key, in order of arrival. A zeroed one is empty. */
#define KEYED_VEC(type)                 \
	struct {                        \
		type *items;            \
		size_t count, capacity; \
		struct interner keys;   \
	}

/* Points to the item for `key`, a variable without padding. A new one gets the initializer. */
#define keyed_vec_get(vec, key, ...)                                          \
	({                                                                    \
		u32 index_ = interner_add(&(vec)->keys, &(key), sizeof(key)); \
		if (index_ == (vec)->count)                                   \
			vec_push(vec, __VA_ARGS__);                           \
		&(vec)->items[index_];                                        \
	})

#define keyed_vec_deinit(vec) (interner_deinit(&(vec)->keys), vec_deinit(vec))
