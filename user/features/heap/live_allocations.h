/*
 * The allocations that one process has, by address, so that each free can say what it frees. It
 * takes any order of operations. An allocation takes 32 bytes, and a slot in a hash table.
 */
#pragma once

#include "base/interner.h"
#include "features/heap/allocation_events.h"

struct stored_allocation {
	u64 time, size;
	double scale;
	u32 origin; /* of an unused one, the next of those */
	u32 gc_cycles_begun;
};

/* One that realloc has been given. */
struct moving_allocation {
	u32 tid;
	u64 address;
	u32 place; /* its index + 1, or 0 if it is unknown or has been freed */
};

/* Set the output, and zero the rest. */
struct live_allocations {
	struct allocation_output output;
	struct map
		tables[SPACE_LIMIT]; /* by address, to the index + 1; for pools, by name to those */
	VEC(struct stored_allocation) stored;
	u32 first_unused;
	struct interner origins;
	VEC(struct moving_allocation) moving;
	u32 gc_cycles_begun, gc_cycles_ended;
	u64 count, heap_bytes;
};

/* Where an allocation is. */
struct allocation_key {
	u64 address;
	enum memory_space space;
	u32 pool;
};

void allocations_add(struct live_allocations *live, const struct allocation *alloc);
/* False, and no event, if it is not known. */
bool allocations_free(struct live_allocations *live, struct allocation_key key, struct freeing at);
/* 0 if it is not known. */
u64 allocations_birth(struct live_allocations *live, struct allocation_key key);
void allocations_discard_pool(struct live_allocations *live, u32 pool, struct freeing at);

/* Until it is settled, another thread may get its memory, which then shows that it was freed.
 * Returns whether it is known. */
bool allocations_begin_move(struct live_allocations *live, u64 address, struct freeing at);
/* The address that the thread is moving, or 0. */
u64 allocations_moving(const struct live_allocations *live, u32 tid);
void allocations_settle_move(struct live_allocations *live, bool is_freed, struct freeing at);

void allocations_free_all(struct live_allocations *live, struct freeing at);
void allocations_deinit(struct live_allocations *live);
