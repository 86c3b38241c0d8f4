#include "features/heap/live_mappings.h"

#include "base/alloc.h"
#include "base/vec.h"

struct whole {
	struct allocation mapping;
	size_t pieces;
};

struct piece {
	struct range range;
	struct whole *whole;
};

static void add_piece(struct live_mappings *mappings, struct range range, struct whole *whole)
{
	if (range.start >= range.end)
		return;

	struct piece *piece = NEW(struct piece);

	*piece = (struct piece){range, whole};
	whole->pieces++;
	ranges_add(&mappings->pieces, &piece->range);
}

void mappings_add(struct live_mappings *mappings, const struct allocation *mapping)
{
	struct range range = {mapping->address, mapping->address + mapping->size};

	if (range.start >= range.end)
		return;

	struct whole *whole = NEW(struct whole);

	whole->mapping = *mapping;
	add_piece(mappings, range, whole);
	emit_allocation(mappings->output, mapping);
}

static void cut(struct live_mappings *mappings, struct piece *found, struct range gone,
		struct freeing at)
{
	struct piece piece = *found;
	struct allocation part = piece.whole->mapping;

	ranges_remove(&mappings->pieces, &found->range);
	add_piece(mappings, (struct range){piece.range.start, gone.start}, piece.whole);
	add_piece(mappings, (struct range){gone.end, piece.range.end}, piece.whole);
	if (--piece.whole->pieces)
		at.cause = FREED_IN_PART;
	else
		free(piece.whole);
	part.address = gone.start;
	part.size = gone.end - gone.start;
	if (mappings->output.emit)
		emit_free(mappings->output, &part, at, 0);
}

void mappings_remove(struct live_mappings *mappings, struct range range, struct freeing at,
		     u64 unless_after)
{
	auto_vec VEC(struct range) left = {0};

	vec_push(&left, range);
	while (left.count) {
		struct range rest = left.items[--left.count];
		struct piece *piece = ranges_find(&mappings->pieces, rest.start, rest.end);

		if (!piece)
			continue;

		struct range shared = {max_u64(rest.start, piece->range.start),
				       min_u64(rest.end, piece->range.end)};

		vec_push(&left, {shared.end, rest.end});
		vec_push(&left, {rest.start, shared.start});
		if (piece->whole->mapping.time <= unless_after)
			cut(mappings, piece, shared, at);
	}
}

void live_mappings_deinit(struct live_mappings *mappings)
{
	mappings->output.emit = NULL;
	mappings_remove(mappings, (struct range){0, UINT64_MAX}, (struct freeing){0}, UINT64_MAX);
}
