#include "features/heap/live_blocks.h"

static struct map *table_of(struct live_blocks *blocks, struct block_key key)
{
	return key.space == SPACE_POOL
		       ? map_get_or_new(&blocks->tables[SPACE_POOL], key.pool, struct map)
		       : &blocks->tables[key.space];
}

static u64 heap_bytes_of(const struct allocation *block)
{
	if (space_of(block->origin.flags) != SPACE_HEAP)
		return 0;
	return block->scale > 1 ? scaled_amount(block->size, block->scale) : block->size;
}

/* The caller takes it out of its table. */
static void end_block(struct live_blocks *blocks, u32 place, u64 address, struct freeing at)
{
	struct stored_block *stored = &blocks->stored.items[place - 1];
	struct allocation block = {
		stored->time, address, stored->size, stored->scale,
		*(const struct block_origin *)interner_data(&blocks->origins, stored->origin)};
	i32 cycles = (i32)(blocks->gc_cycles_ended - stored->gc_cycles_begun);
	bool is_swept = block.origin.flags & BLOCK_IS_COLLECTED && at.cause == FREED;

	stored->origin = blocks->first_unused;
	blocks->first_unused = place;
	blocks->count--;
	blocks->heap_bytes -= heap_bytes_of(&block);
	emit_free(blocks->output, &block, at, !is_swept ? 0 : cycles > 1 ? cycles : 1);
}

static void end_overlapped_moves(struct live_blocks *blocks, const struct allocation *block)
{
	vec_for_each(move, &blocks->moving) {
		if (!move->block || (block->address - move->address >=
					     (blocks->stored.items[move->block - 1].size ?: 1) &&
				     move->address - block->address >= block->size))
			continue;
		end_block(blocks, move->block, move->address,
			  (struct freeing){block->time, move->tid});
		move->block = 0;
	}
}

static u32 store(struct live_blocks *blocks, const struct allocation *block)
{
	u32 place = blocks->first_unused;

	if (place) {
		blocks->first_unused = blocks->stored.items[place - 1].origin;
	} else {
		vec_push(&blocks->stored, {0});
		place = blocks->stored.count;
	}
	blocks->stored.items[place - 1] = (struct stored_block){
		block->time, block->size, block->scale,
		interner_add(&blocks->origins, &block->origin, sizeof(block->origin)),
		blocks->gc_cycles_begun};
	blocks->count++;
	blocks->heap_bytes += heap_bytes_of(block);
	return place;
}

void blocks_allocate(struct live_blocks *blocks, const struct allocation *block)
{
	struct block_key key = {block->address, space_of(block->origin.flags), block->origin.text};
	struct map *table = table_of(blocks, key);
	u32 earlier = map_get(table, key.address);

	if (earlier)
		end_block(blocks, earlier, key.address,
			  (struct freeing){block->time, block->origin.tid, FREED_UNSEEN});
	if (key.space == SPACE_HEAP)
		end_overlapped_moves(blocks, block);
	map_put(table, key.address, store(blocks, block));
	emit_allocation(blocks->output, block);
}

bool blocks_free(struct live_blocks *blocks, struct block_key key, struct freeing at)
{
	struct map *table = table_of(blocks, key);
	u32 place = map_get(table, key.address);

	if (!place)
		return false;
	map_remove(table, key.address);
	end_block(blocks, place, key.address, at);
	return true;
}

u64 blocks_birth(struct live_blocks *blocks, struct block_key key)
{
	u32 place = map_get(table_of(blocks, key), key.address);

	return place ? blocks->stored.items[place - 1].time : 0;
}

static void free_table(struct live_blocks *blocks, struct map *table, struct freeing at)
{
	map_for_each(slot, table)
		end_block(blocks, slot->value, slot->key, at);
	map_deinit(table);
}

void blocks_discard_pool(struct live_blocks *blocks, u32 pool, struct freeing at)
{
	free_table(blocks, table_of(blocks, (struct block_key){0, SPACE_POOL, pool}), at);
}

bool blocks_begin_move(struct live_blocks *blocks, u64 address, struct freeing at)
{
	/* The end of its last was lost. */
	blocks_settle_move(blocks, true, (struct freeing){at.time, at.tid, FREED_UNSEEN});

	u32 place = map_get(&blocks->tables[SPACE_HEAP], address);

	map_remove(&blocks->tables[SPACE_HEAP], address);
	vec_push(&blocks->moving, {at.tid, address, place});
	return place;
}

static struct moving_block *move_of(const struct live_blocks *blocks, u32 tid)
{
	vec_for_each(move, &blocks->moving)
		if (move->tid == tid)
			return move;
	return NULL;
}

u64 blocks_moving(const struct live_blocks *blocks, u32 tid)
{
	const struct moving_block *move = move_of(blocks, tid);

	return move ? move->address : 0;
}

void blocks_settle_move(struct live_blocks *blocks, bool is_freed, struct freeing at)
{
	struct moving_block *found = move_of(blocks, at.tid);

	if (!found)
		return;

	struct moving_block move = *found;

	*found = blocks->moving.items[--blocks->moving.count];
	if (move.block && is_freed)
		end_block(blocks, move.block, move.address, at);
	else if (move.block)
		map_put(&blocks->tables[SPACE_HEAP], move.address, move.block);
}

void blocks_free_all(struct live_blocks *blocks, struct freeing at)
{
	while (blocks->moving.count)
		blocks_settle_move(blocks, false,
				   (struct freeing){at.time, blocks->moving.items->tid});
	map_for_each(slot, &blocks->tables[SPACE_POOL])
		free_table(blocks, map_slot_pointer(slot), at);
	free_table(blocks, &blocks->tables[SPACE_HEAP], at);
	free_table(blocks, &blocks->tables[SPACE_TASK_STACK], at);
}

void live_blocks_deinit(struct live_blocks *blocks)
{
	map_for_each_pointer(struct map, pool, &blocks->tables[SPACE_POOL])
		map_deinit(pool);
	map_destroy(&blocks->tables[SPACE_POOL], free);
	for (enum memory_space space = 0; space < SPACE_LIMIT; space++)
		map_deinit(&blocks->tables[space]);
	vec_deinit(&blocks->stored);
	interner_deinit(&blocks->origins);
	vec_deinit(&blocks->moving);
}
