/*
 * A source of allocations is two functions, as a runtime of coroutines is: one plans its probes in
 * a file, and the other turns their hits into operations on the process's blocks.
 */
#pragma once

#include "analysis/live_blocks.h"
#include "analysis/live_mappings.h"
#include "model/catalog.h"
#include "runtime/hook_hit.h"

struct heap_planning {
	struct hook_planning hooks;
	bool is_exact; /* or the probes are in only for short windows, and frees are left out */
	bool may_probe_returns;
	/* What was found. */
	bool has_allocator, has_program_s_malloc;
};

/* The readings at the beginning of a span. */
struct begun_call {
	u64 time;
	u64 values[4];
};

/* Set the first four members and the two outputs, and zero the rest. */
struct heap_process {
	struct catalog *catalog;
	u64 sample_bytes;
	/* It takes the block, or tells of it without keeping it. */
	void (*allocate)(struct heap_process *process, struct allocation *block);
	void (*free_unknown)(struct heap_process *process, const struct allocation *block);
	u64 untracked;			   /* blocks or spans that could not be followed */
	const struct address_space *space; /* as of each hit */
	struct live_blocks blocks;
	struct live_mappings mappings;
	struct map begun_calls, last_frees;
	struct map type_names;
	u64 world_stopped_at, gc_began_at;
	enum { GC_IDLE, GC_STARTING, GC_MARKING, GC_ENDING } gc_phase;
};

struct heap_source {
	void (*plan)(struct heap_planning *planning);
	void (*decode)(struct heap_process *process, const struct hook_hit *hit);
};

extern const struct heap_source mapping_source, pool_source, library_source, go_heap_source,
	go_sample_source;

/* The probes that see every allocation. */
void plan_heap(struct heap_planning *planning);
/* Those at the places where a target samples its own. */
void plan_heap_samplers(struct heap_planning *planning);
void decode_heap_hook(struct heap_process *process, const struct hook_hit *hit);
void heap_process_deinit(struct heap_process *process);

/* In allocators.c. */

void plan_allocators(struct heap_planning *planning);
/* Returns whether it frees a block that was not known. */
bool decode_allocator(struct heap_process *process, const struct hook_hit *hit,
		      const struct probe_record *record);

/* The rest is for the sources. */

/* All that the hit tells of it. `flags` are an enum block_flag. */
struct allocation allocation_at(const struct hook_hit *hit, u64 address, u64 size, u32 flags);
void begin_call(struct heap_process *process, const struct hook_hit *hit);
/* False if its beginning was not seen. */
bool end_call(struct heap_process *process, const struct hook_hit *hit, struct begun_call *call);

static inline struct freeing freeing_at(const struct hook_hit *hit)
{
	return (struct freeing){hit->time, hit->tid};
}

static inline u32 seen_by(enum heap_method method)
{
	return method << BLOCK_METHOD_SHIFT;
}

static inline u32 in_space(enum memory_space space)
{
	return space << BLOCK_SPACE_SHIFT;
}
