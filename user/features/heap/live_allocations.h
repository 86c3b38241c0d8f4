/*
 * The allocations that one process has, by address, so that each free can say what it frees. It
 * takes any order of operations. An allocation takes 32 bytes, and a slot in a hash table.
 */
#pragma once

#include "base/interner.h"
#include "base/ranges.h"
#include "features/heap/events.h"

struct allocation_origin {
	u32 stack, labels, tid;
	u32 text;  /* its type or its pool */
	u32 flags; /* enum allocation_flag */
};

struct allocation {
	u64 time, address, size;
	double scale; /* how many it stands for; 0 if only itself */
	struct allocation_origin origin;
};

struct freeing {
	u64 time;
	u32 tid;
	enum free_cause cause;
};

struct allocation_output {
	/* The event lacks its PID and its payload. */
	void (*emit)(void *context, struct event *event, const struct details *details);
	void *context;
};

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
	u32 slot; /* its index + 1, or 0 if it is unknown or has been freed */
};

/* Set the output, and zero the rest. */
struct live_allocations {
	struct allocation_output output;
	/* By address, to the index + 1; for pools, by name to those. */
	struct map tables[SPACE_LIMIT];
	VEC(struct stored_allocation) stored;
	u32 first_unused;
	struct interner origins;
	VEC(struct moving_allocation) moving;
	struct ranges mappings; /* anonymous ones, which can be unmapped in parts */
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

/* False if it is not known. Until settled, it is freed if another thread gets its memory. */
bool allocations_begin_move(struct live_allocations *live, u64 address, struct freeing at);
/* The address that the thread is moving, or 0. */
u64 allocations_moving(const struct live_allocations *live, u32 tid);
void allocations_settle_move(struct live_allocations *live, bool is_freed, struct freeing at);

/* Unmap what it replaces first. */
void mappings_add(struct live_allocations *live, const struct allocation *mapping);
/* Leaves alone what was mapped after `unless_after`. */
void mappings_remove(struct live_allocations *live, struct range range, struct freeing at,
		     u64 unless_after);

void allocations_free_all(struct live_allocations *live, struct freeing at);
void allocations_deinit(struct live_allocations *live);

/* Each event stands alone. */
void emit_allocation(struct allocation_output output, const struct allocation *alloc);
void emit_free(struct allocation_output output, const struct allocation *alloc, struct freeing at,
	       u64 gc_cycles);

/* The chance that sampling by bytes takes an allocation of that size. */
double sampling_chance(u64 size, u64 mean_bytes);
/* From 0 to below 1, and the same for the same moment. */
double chance_at(u64 time);

static inline struct event event_of_origin(const struct allocation_origin *origin, u64 size)
{
	return (struct event){.value = size,
			      .kind = EVENT_ALLOCATION,
			      .flags = origin->flags,
			      .tid = origin->tid,
			      .stack = origin->stack,
			      .labels = origin->labels,
			      .text = origin->text};
}
