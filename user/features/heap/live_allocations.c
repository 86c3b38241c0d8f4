#include "features/heap/live_allocations.h"

static struct map *table_of(struct live_allocations *live, struct allocation_key key)
{
	return key.space == SPACE_POOL
		       ? map_get_or_new(&live->tables[SPACE_POOL], key.pool, struct map)
		       : &live->tables[key.space];
}

static u64 heap_bytes_of(const struct allocation *alloc)
{
	if (space_of(alloc->origin.flags) != SPACE_HEAP)
		return 0;
	return alloc->scale > 1 ? scaled_amount(alloc->size, alloc->scale) : alloc->size;
}

/* The caller takes it out of its table. */
static void end_allocation(struct live_allocations *live, u32 place, u64 address, struct freeing at)
{
	struct stored_allocation *stored = &live->stored.items[place - 1];
	struct allocation alloc = {
		stored->time, address, stored->size, stored->scale,
		*(const struct allocation_origin *)interner_data(&live->origins, stored->origin)};
	i32 cycles = (i32)(live->gc_cycles_ended - stored->gc_cycles_begun);
	bool is_swept = alloc.origin.flags & BLOCK_IS_COLLECTED && at.cause == FREED;

	stored->origin = live->first_unused;
	live->first_unused = place;
	live->count--;
	live->heap_bytes -= heap_bytes_of(&alloc);
	emit_free(live->output, &alloc, at, !is_swept ? 0 : cycles > 1 ? cycles : 1);
}

static void end_overlapped_moves(struct live_allocations *live, const struct allocation *alloc)
{
	vec_for_each(move, &live->moving) {
		if (!move->place || (alloc->address - move->address >=
					     (live->stored.items[move->place - 1].size ?: 1) &&
				     move->address - alloc->address >= alloc->size))
			continue;
		end_allocation(live, move->place, move->address,
			       (struct freeing){alloc->time, move->tid});
		move->place = 0;
	}
}

static u32 store(struct live_allocations *live, const struct allocation *alloc)
{
	u32 place = live->first_unused;

	if (place) {
		live->first_unused = live->stored.items[place - 1].origin;
	} else {
		vec_push(&live->stored, {0});
		place = live->stored.count;
	}
	live->stored.items[place - 1] = (struct stored_allocation){
		alloc->time, alloc->size, alloc->scale,
		interner_add(&live->origins, &alloc->origin, sizeof(alloc->origin)),
		live->gc_cycles_begun};
	live->count++;
	live->heap_bytes += heap_bytes_of(alloc);
	return place;
}

void allocations_add(struct live_allocations *live, const struct allocation *alloc)
{
	struct allocation_key key = {alloc->address, space_of(alloc->origin.flags),
				     alloc->origin.text};
	struct map *table = table_of(live, key);
	u32 earlier = map_get(table, key.address);

	if (earlier)
		end_allocation(live, earlier, key.address,
			       (struct freeing){alloc->time, alloc->origin.tid, FREED_UNSEEN});
	if (key.space == SPACE_HEAP)
		end_overlapped_moves(live, alloc);
	map_put(table, key.address, store(live, alloc));
	emit_allocation(live->output, alloc);
}

bool allocations_free(struct live_allocations *live, struct allocation_key key, struct freeing at)
{
	struct map *table = table_of(live, key);
	u32 place = map_get(table, key.address);

	if (!place)
		return false;
	map_remove(table, key.address);
	end_allocation(live, place, key.address, at);
	return true;
}

u64 allocations_birth(struct live_allocations *live, struct allocation_key key)
{
	u32 place = map_get(table_of(live, key), key.address);

	return place ? live->stored.items[place - 1].time : 0;
}

static void free_table(struct live_allocations *live, struct map *table, struct freeing at)
{
	map_for_each(slot, table)
		end_allocation(live, slot->value, slot->key, at);
	map_deinit(table);
}

void allocations_discard_pool(struct live_allocations *live, u32 pool, struct freeing at)
{
	free_table(live, table_of(live, (struct allocation_key){0, SPACE_POOL, pool}), at);
}

bool allocations_begin_move(struct live_allocations *live, u64 address, struct freeing at)
{
	/* The end of its last was lost. */
	allocations_settle_move(live, true, (struct freeing){at.time, at.tid, FREED_UNSEEN});

	u32 place = map_get(&live->tables[SPACE_HEAP], address);

	map_remove(&live->tables[SPACE_HEAP], address);
	vec_push(&live->moving, {at.tid, address, place});
	return place;
}

static struct moving_allocation *move_of(const struct live_allocations *live, u32 tid)
{
	vec_for_each(move, &live->moving)
		if (move->tid == tid)
			return move;
	return NULL;
}

u64 allocations_moving(const struct live_allocations *live, u32 tid)
{
	const struct moving_allocation *move = move_of(live, tid);

	return move ? move->address : 0;
}

void allocations_settle_move(struct live_allocations *live, bool is_freed, struct freeing at)
{
	struct moving_allocation *found = move_of(live, at.tid);

	if (!found)
		return;

	struct moving_allocation move = *found;

	*found = live->moving.items[--live->moving.count];
	if (move.place && is_freed)
		end_allocation(live, move.place, move.address, at);
	else if (move.place)
		map_put(&live->tables[SPACE_HEAP], move.address, move.place);
}

void allocations_free_all(struct live_allocations *live, struct freeing at)
{
	while (live->moving.count)
		allocations_settle_move(live, false,
					(struct freeing){at.time, live->moving.items->tid});
	map_for_each(slot, &live->tables[SPACE_POOL])
		free_table(live, map_slot_pointer(slot), at);
	free_table(live, &live->tables[SPACE_HEAP], at);
	free_table(live, &live->tables[SPACE_TASK_STACK], at);
}

void allocations_deinit(struct live_allocations *live)
{
	map_for_each_pointer(struct map, pool, &live->tables[SPACE_POOL])
		map_deinit(pool);
	map_destroy(&live->tables[SPACE_POOL], free);
	for (enum memory_space space = 0; space < SPACE_LIMIT; space++)
		map_deinit(&live->tables[space]);
	vec_deinit(&live->stored);
	interner_deinit(&live->origins);
	vec_deinit(&live->moving);
}
