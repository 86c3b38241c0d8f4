#include <math.h>
#include <xxhash.h>

#include "features/heap/live_allocations.h"

/* A mapping, and a part of it that is still there. */
struct whole {
	struct allocation mapping;
	size_t pieces;
};

struct piece {
	struct range range;
	struct whole *whole;
};

double sampling_chance(u64 size, u64 mean_bytes)
{
	return mean_bytes > 1 ? -expm1(-(double)(size ?: 1) / (double)mean_bytes) : 1;
}

double chance_at(u64 time)
{
	return (double)(XXH3_64bits(&time, sizeof(time)) >> 11) * 0x1p-53;
}

/* A count is rounded up or down by chance, so that sums stay unbiased. */
static struct event event_of(const struct allocation *alloc, struct details *details)
{
	struct event event = event_of_origin(&alloc->origin, alloc->size);

	event.time = alloc->time;
	event.address = alloc->address;
	details->present = 0;
	if (alloc->scale > 1) {
		event.count = scaled_amount(1, alloc->scale + chance_at(alloc->time + 1) - 0.5);
		event.value = scaled_amount(alloc->size, alloc->scale);
		set_amount(details, DETAIL_SIZE, alloc->size);
	}
	return event;
}

void emit_allocation(struct allocation_output output, const struct allocation *alloc)
{
	struct details details;
	struct event event = event_of(alloc, &details);

	output.emit(output.context, &event, &details);
}

void emit_free(struct allocation_output output, const struct allocation *alloc, struct freeing at,
	       u64 gc_cycles)
{
	struct details details;
	struct event event = event_of(alloc, &details);

	event.kind = EVENT_FREE;
	event.time = max_u64(at.time, alloc->time);
	event.age = event.time - alloc->time;
	event.flags |= at.cause << FREE_CAUSE_SHIFT;
	event.tid = at.tid;
	set_amount(&details, DETAIL_OWNER, at.tid != alloc->origin.tid ? alloc->origin.tid : 0);
	set_amount(&details, DETAIL_GC_CYCLES, gc_cycles);
	output.emit(output.context, &event, &details);
}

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
static void end_allocation(struct live_allocations *live, u32 slot, u64 address, struct freeing at)
{
	struct stored_allocation *stored = &live->stored.items[slot - 1];
	struct allocation alloc = {
		stored->time, address, stored->size, stored->scale,
		*(const struct allocation_origin *)interner_data(&live->origins, stored->origin)};
	i32 cycles = (i32)(live->gc_cycles_ended - stored->gc_cycles_begun);
	bool is_swept = alloc.origin.flags & ALLOC_IS_COLLECTED && at.cause == FREED;

	stored->origin = live->first_unused;
	live->first_unused = slot;
	live->count--;
	live->heap_bytes -= heap_bytes_of(&alloc);
	emit_free(live->output, &alloc, at, !is_swept ? 0 : cycles > 1 ? cycles : 1);
}

static void end_overlapped_moves(struct live_allocations *live, const struct allocation *alloc)
{
	vec_for_each(move, &live->moving) {
		if (!move->slot || (alloc->address - move->address >=
					    (live->stored.items[move->slot - 1].size ?: 1) &&
				    move->address - alloc->address >= alloc->size))
			continue;
		end_allocation(live, move->slot, move->address,
			       (struct freeing){alloc->time, move->tid});
		move->slot = 0;
	}
}

static u32 store(struct live_allocations *live, const struct allocation *alloc)
{
	u32 slot = live->first_unused;

	if (slot) {
		live->first_unused = live->stored.items[slot - 1].origin;
	} else {
		vec_push(&live->stored, {0});
		slot = live->stored.count;
	}
	live->stored.items[slot - 1] = (struct stored_allocation){
		alloc->time, alloc->size, alloc->scale,
		interner_add(&live->origins, &alloc->origin, sizeof(alloc->origin)),
		live->gc_cycles_begun};
	live->count++;
	live->heap_bytes += heap_bytes_of(alloc);
	return slot;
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
	u32 slot = map_get(table, key.address);

	if (!slot)
		return false;
	map_remove(table, key.address);
	end_allocation(live, slot, key.address, at);
	return true;
}

u64 allocations_birth(struct live_allocations *live, struct allocation_key key)
{
	u32 slot = map_get(table_of(live, key), key.address);

	return slot ? live->stored.items[slot - 1].time : 0;
}

static void free_table(struct live_allocations *live, struct map *table, struct freeing at)
{
	map_for_each(entry, table)
		end_allocation(live, entry->value, entry->key, at);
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

	u32 slot = map_get(&live->tables[SPACE_HEAP], address);

	map_remove(&live->tables[SPACE_HEAP], address);
	vec_push(&live->moving, {at.tid, address, slot});
	return slot;
}

u64 allocations_moving(const struct live_allocations *live, u32 tid)
{
	const struct moving_allocation *move = vec_find(each, &live->moving, each->tid == tid);

	return move ? move->address : 0;
}

void allocations_settle_move(struct live_allocations *live, bool is_freed, struct freeing at)
{
	struct moving_allocation *found = vec_find(each, &live->moving, each->tid == at.tid);

	if (!found)
		return;

	struct moving_allocation move = *found;

	*found = live->moving.items[--live->moving.count];
	if (move.slot && is_freed)
		end_allocation(live, move.slot, move.address, at);
	else if (move.slot)
		map_put(&live->tables[SPACE_HEAP], move.address, move.slot);
}

static void add_piece(struct live_allocations *live, struct range range, struct whole *whole)
{
	if (range.start >= range.end)
		return;

	struct piece *piece = NEW(struct piece);

	*piece = (struct piece){range, whole};
	whole->pieces++;
	ranges_add(&live->mappings, &piece->range);
}

void mappings_add(struct live_allocations *live, const struct allocation *mapping)
{
	struct range range = {mapping->address, mapping->address + mapping->size};

	if (range.start >= range.end)
		return;

	struct whole *whole = NEW(struct whole);

	whole->mapping = *mapping;
	add_piece(live, range, whole);
	emit_allocation(live->output, mapping);
}

static void cut(struct live_allocations *live, struct piece *found, struct range gone,
		struct freeing at)
{
	struct piece piece = *found;
	struct allocation part = piece.whole->mapping;

	ranges_remove(&live->mappings, &found->range);
	add_piece(live, (struct range){piece.range.start, gone.start}, piece.whole);
	add_piece(live, (struct range){gone.end, piece.range.end}, piece.whole);
	if (--piece.whole->pieces)
		at.cause = FREED_IN_PART;
	else
		free(piece.whole);
	part.address = gone.start;
	part.size = gone.end - gone.start;
	if (live->output.emit)
		emit_free(live->output, &part, at, 0);
}

void mappings_remove(struct live_allocations *live, struct range range, struct freeing at,
		     u64 unless_after)
{
	auto_vec VEC(struct range) left = {0};

	vec_push(&left, range);
	while (left.count) {
		struct range unsearched = left.items[--left.count];
		struct piece *piece =
			ranges_find(&live->mappings, unsearched.start, unsearched.end);

		if (!piece)
			continue;

		struct range shared = {max_u64(unsearched.start, piece->range.start),
				       min_u64(unsearched.end, piece->range.end)};

		vec_push(&left, {shared.end, unsearched.end});
		vec_push(&left, {unsearched.start, shared.start});
		if (piece->whole->mapping.time <= unless_after)
			cut(live, piece, shared, at);
	}
}

void allocations_free_all(struct live_allocations *live, struct freeing at)
{
	while (live->moving.count)
		allocations_settle_move(live, false,
					(struct freeing){at.time, live->moving.items->tid});
	map_for_each(pool, &live->tables[SPACE_POOL])
		free_table(live, map_slot_pointer(pool), at);
	free_table(live, &live->tables[SPACE_HEAP], at);
	free_table(live, &live->tables[SPACE_TASK_STACK], at);
	mappings_remove(live, (struct range){0, UINT64_MAX}, at, UINT64_MAX);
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
	live->output.emit = NULL;
	mappings_remove(live, (struct range){0, UINT64_MAX}, (struct freeing){0}, UINT64_MAX);
}
