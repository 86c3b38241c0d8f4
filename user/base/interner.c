#include "base/interner.h"

#include <string.h>
#include <xxhash.h>

static const void *keep_copy(struct interner *interner, const void *data, size_t size)
{
	size_t needed = align_up(size + 1, 8);

	if (needed > interner->unused_size) {
		interner->unused_size = max_u64(needed, INTERNER_CHUNK_SIZE);
		interner->unused = xmalloc(interner->unused_size);
		vec_push(&interner->chunks, interner->unused);
	}

	char *copy = interner->unused;

	memcpy(copy, data, size);
	copy[size] = '\0';
	interner->unused += needed;
	interner->unused_size -= needed;
	return copy;
}

/* If it is not there, `key` is where it would go. */
static inline u32 look_up(const struct interner *interner, const void *data, size_t size, u64 *key)
{
	*key = XXH3_64bits_withSeed(data, size, hash_seed);

	/* Should two different runs share a hash, the later one takes the next key. */
	for (u64 found; (found = map_get(&interner->by_hash, *key)); ++*key) {
		const struct interned *entry = &interner->entries.items[found - 1];

		if (entry->size == size && !memcmp(entry->data, data, size))
			return found - 1;
	}
	return NOT_INTERNED;
}

u32 interner_find(const struct interner *interner, const void *data, size_t size)
{
	u64 key;

	return look_up(interner, data, size, &key);
}

u32 interner_add(struct interner *interner, const void *data, size_t size)
{
	u64 key;
	u32 id = look_up(interner, data, size, &key);

	if (id != NOT_INTERNED)
		return id;
	vec_push(&interner->entries, {keep_copy(interner, data, size), size});
	map_put(&interner->by_hash, key, interner->entries.count);
	return interner->entries.count - 1;
}

void interner_deinit(struct interner *interner)
{
	vec_free_all(&interner->chunks);
	vec_deinit(&interner->entries);
	map_deinit(&interner->by_hash);
	*interner = (struct interner){0};
}
