/*
 * The blocks that one process has, by address, so that each free can say what it frees. It takes
 * any order of operations. A block takes 32 bytes, and a slot in a hash table.
 */
#pragma once

#include "base/interner.h"
#include "features/heap/block_events.h"

struct stored_block {
	u64 time, size;
	double scale;
	u32 origin; /* of an unused one, the next of those */
	u32 gc_cycles_begun;
};

/* One that realloc has been given. */
struct moving_block {
	u32 tid;
	u64 address;
	u32 block; /* its index + 1, or 0 if it is unknown or has been freed */
};

/* Set the output, and zero the rest. */
struct live_blocks {
	struct block_output output;
	struct map
		tables[SPACE_LIMIT]; /* by address, to the index + 1; for pools, by name to those */
	VEC(struct stored_block) stored;
	u32 first_unused;
	struct interner origins;
	VEC(struct moving_block) moving;
	u32 gc_cycles_begun, gc_cycles_ended;
	u64 count, heap_bytes;
};

/* Where a block is. */
struct block_key {
	u64 address;
	enum memory_space space;
	u32 pool;
};

void blocks_allocate(struct live_blocks *blocks, const struct allocation *block);
/* False, and no event, if it is not known. */
bool blocks_free(struct live_blocks *blocks, struct block_key key, struct freeing at);
/* 0 if it is not known. */
u64 blocks_birth(struct live_blocks *blocks, struct block_key key);
void blocks_discard_pool(struct live_blocks *blocks, u32 pool, struct freeing at);

/* Until it is settled, another thread may get its memory, which then shows that it was freed.
 * Returns whether it is known. */
bool blocks_begin_move(struct live_blocks *blocks, u64 address, struct freeing at);
/* The address that the thread is moving, or 0. */
u64 blocks_moving(const struct live_blocks *blocks, u32 tid);
void blocks_settle_move(struct live_blocks *blocks, bool is_freed, struct freeing at);

void blocks_free_all(struct live_blocks *blocks, struct freeing at);
void live_blocks_deinit(struct live_blocks *blocks);
