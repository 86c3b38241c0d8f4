#include "os/page_cache.h"

#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "os/clock.h"

#define MAX_COPIES 1024 /* it starts afresh beyond either */
#define MAX_PAGES 500000
#define COPY_ALIGNMENT 64 /* without it, the kernel copies several times slower on some CPUs */
#define MISSING UINT64_MAX
#define PAGES_IN_RUN 64
#define PRESENCE_LIFETIME (250 * NS_PER_MS)

void page_cache_init(struct page_cache *cache, u32 tid)
{
	*cache = (struct page_cache){0};
	target_memory_init(&cache->memory, tid);
}

void page_cache_deinit(struct page_cache *cache)
{
	target_memory_deinit(&cache->memory);
	map_deinit(&cache->pages);
	vec_free_all(&cache->copies);
	map_deinit(&cache->presence);
}

void page_cache_forget(struct page_cache *cache)
{
	u64 now = monotonic_now();

	map_deinit(&cache->pages);
	cache->used = 0;
	if (now > cache->presence_as_of + PRESENCE_LIFETIME) {
		map_deinit(&cache->presence);
		cache->presence_as_of = now;
	}
}

/* A page that was absent is looked up again, as it may be new. */
static bool is_present(struct page_cache *cache, u64 address)
{
	u64 page = address / getpagesize(), run = page / PAGES_IN_RUN;
	u64 bits = map_get(&cache->presence, run), entries[PAGES_IN_RUN];

	if (bits >> page % PAGES_IN_RUN & 1)
		return true;
	if (!read_all_at(cache->memory.page_map, entries, sizeof(entries), run * sizeof(entries)))
		return false;
	bits = 0;
	for (size_t i = 0; i < PAGES_IN_RUN; i++)
		bits |= (u64) !!(entries[i] & PAGE_IS_PRESENT) << i;
	if (bits)
		map_put(&cache->presence, run, bits);
	return bits >> page % PAGES_IN_RUN & 1;
}

static u64 copy_page(struct page_cache *cache, u64 address)
{
	if (cache->used == MAX_COPIES || cache->pages.count >= MAX_PAGES)
		page_cache_forget(cache);
	if (cache->used == cache->copies.count)
		vec_push(&cache->copies, xaligned_alloc(COPY_ALIGNMENT, CACHED_PAGE_SIZE));

	u8 *copy = cache->copies.items[cache->used];

	if (!is_present(cache, address) ||
	    !read_all_at(cache->memory.contents, copy, CACHED_PAGE_SIZE, address))
		return MISSING;
	return ++cache->used;
}

static const u8 *page_at(struct page_cache *cache, u64 address)
{
	u64 found = map_get(&cache->pages, address / CACHED_PAGE_SIZE);

	if (!found) {
		found = address && address <= INT64_MAX ? copy_page(cache, address) : MISSING;
		map_put(&cache->pages, address / CACHED_PAGE_SIZE, found);
	}
	return found == MISSING ? NULL : cache->copies.items[found - 1];
}

bool page_cache_read(struct page_cache *cache, void *to, size_t size, u64 address)
{
	for (size_t done = 0, part; done < size; done += part) {
		u64 within = (address + done) % CACHED_PAGE_SIZE;
		const u8 *page = page_at(cache, address + done - within);

		if (!page) {
			memset(to, 0, size);
			cache->failures++;
			return false;
		}
		part = min_u64(size - done, CACHED_PAGE_SIZE - within);
		memcpy((u8 *)to + done, page + within, part);
	}
	return true;
}
