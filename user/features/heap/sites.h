/*
 * The places in the source that allocate, and whether their live bytes keep growing. Time is cut
 * into a few slices, which double in width as the run goes on. A zeroed one is empty.
 */
#pragma once

#include "features/heap/events.h"
#include "model/catalog.h"

#define TREND_SLICES 32
#define FIRST_SLICE_WIDTH (100 * NS_PER_US)

struct heap_site {
	u32 frame; /* the nearest caller outside the allocator and the standard containers */
	u32 pool;
	enum memory_space space;
	bool is_collected; /* so what is no longer used stays live until a sweep */
	bool is_pooled;	   /* the runtime keeps its allocations for reuse */
	/* In bytes: by how much its live ones changed, and how many of them were born then. */
	double change[TREND_SLICES], survivors[TREND_SLICES];
};

struct heap_sites {
	KEYED_VEC(struct heap_site) list;
	unsigned doublings;
	u64 last_birth;
};

/* A collection also shrinks the stacks of tasks, and frees spare ones. */
static inline bool awaits_collector(u32 flags)
{
	return flags & ALLOC_IS_COLLECTED || space_of(flags) == SPACE_TASK_STACK;
}

/* Its index. */
u32 heap_site_of(struct heap_sites *sites, const struct catalog *catalog,
		 const struct event *alloc);
/* Times count from the first event. */
void heap_sites_allocate(struct heap_sites *sites, u32 site, u64 time, u64 bytes);
void heap_sites_free(struct heap_sites *sites, u32 site, u64 birth, u64 time, u64 bytes);
/* In these two, garbage that was born before `swept_until` has been freed. */
u64 site_unswept_bytes(const struct heap_sites *sites, u32 site, u64 swept_until);
bool site_keeps_growing(const struct heap_sites *sites, u32 site, u64 swept_until);

/* The stack without the allocator's and the containers' frames. */
u32 allocating_caller(const struct catalog *catalog, u32 stack, u32 flags);
