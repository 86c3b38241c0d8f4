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
