/*
 * Reads many small things from a process's memory with few system calls. A page is copied when it
 * is first needed, and that copy serves until page_cache_forget(). Like target_memory.h, it never
 * brings in a page that is not in memory.
 */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "os/target_memory.h"

#define CACHED_PAGE_SIZE 4096

struct page_cache {
	struct target_memory memory;
	struct map pages; /* by number: the index of its copy + 1, or that it is missing */
	VEC(u8 *) copies; /* those from `used` on are spare */
	size_t used;
	struct map presence; /* by the number of a run of 64 pages: a bit for each */
	u64 presence_as_of;
	u64 failures; /* of reads, so far */
};

void page_cache_init(struct page_cache *cache, u32 tid);
void page_cache_deinit(struct page_cache *cache);

/* Later reads see the memory as it is then. */
void page_cache_forget(struct page_cache *cache);

/* If it fails, the result is zeroed. */
bool page_cache_read(struct page_cache *cache, void *to, size_t size, u64 address);

/* An integer of 1 to 8 bytes; 0 if it cannot be read. */
static inline u64 page_cache_uint(struct page_cache *cache, u64 address, size_t size)
{
	u64 value = 0;

	page_cache_read(cache, &value, size, address);
	return value;
}

static inline u64 page_cache_word(struct page_cache *cache, u64 address)
{
	return page_cache_uint(cache, address, sizeof(u64));
}
