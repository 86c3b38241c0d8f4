#include "process/address_space.h"

static void note_replacement(struct address_space *space, u64 start, u64 end, u64 time)
{
	space->replacements[space->replacement_count++ % REMEMBERED_REPLACEMENTS] =
		(struct replacement){start, end, time};
}

static bool is_same_code(const struct mapping *a, const struct mapping *b)
{
	return a->binary == b->binary &&
	       (!a->binary || a->start - a->offset == b->start - b->offset);
}

void address_space_map(struct address_space *space, struct mapping mapping, u64 time)
{
	size_t first = vec_count_at_most(&space->mappings, mapping.start);
	size_t last = vec_count_at_most(&space->mappings, mapping.end);
	struct mapping pieces[3], before = {0}, after = {0};
	const struct mapping given = mapping;
	size_t count = 0;

	if (mapping.start >= mapping.end)
		return;
	/* From `first` to before `last` are those that it overlaps or touches. */
	while (first && space->mappings.items[first - 1].end >= mapping.start)
		first--;
	for (size_t i = first; i < last; i++) {
		const struct mapping *old = &space->mappings.items[i];

		if (is_same_code(old, &given)) {
			/* This keeps the list short while a JIT changes its pages' protection. */
			mapping.offset -= mapping.start - min_u64(old->start, mapping.start);
			mapping.start = min_u64(old->start, mapping.start);
			mapping.end = max_u64(old->end, mapping.end);
			continue;
		}
		if (old->start < given.start)
			before =
				(struct mapping){old->start, given.start, old->offset, old->binary};
		if (old->end > given.end)
			after = (struct mapping){given.end, old->end,
						 old->offset + given.end - old->start, old->binary};
		if (old->start < given.end && old->end > given.start)
			note_replacement(space, max_u64(old->start, given.start),
					 min_u64(old->end, given.end), time);
	}
	if (before.end)
		pieces[count++] = before;
	pieces[count++] = mapping;
	if (after.end)
		pieces[count++] = after;

	vec_reserve(&space->mappings, space->mappings.count + count);
	memmove(space->mappings.items + first + count, space->mappings.items + last,
		(space->mappings.count - last) * sizeof(mapping));
	memcpy(space->mappings.items + first, pieces, count * sizeof(mapping));
	space->mappings.count += count - (last - first);
}

void address_space_clear(struct address_space *space, u64 time)
{
	space->mappings.count = 0;
	note_replacement(space, 0, UINT64_MAX, time);
}

void address_space_copy(struct address_space *space, const struct address_space *from)
{
	space->mappings.count = 0;
	vec_for_each(mapping, &from->mappings)
		vec_push(&space->mappings, *mapping);
}

void address_space_deinit(struct address_space *space)
{
	vec_deinit(&space->mappings);
}

const struct mapping *address_space_find(const struct address_space *space, u64 address)
{
	return vec_range_at(&space->mappings, address);
}

bool address_space_replaced_since(const struct address_space *space, u64 address, u64 time)
{
	for (size_t back = 1; back <= space->replacement_count; back++) {
		/* Older ones are forgotten, and might have been anywhere. */
		if (back > REMEMBERED_REPLACEMENTS)
			return true;

		size_t at = (space->replacement_count - back) % REMEMBERED_REPLACEMENTS;
		const struct replacement *replacement = &space->replacements[at];

		if (replacement->time <= time)
			break;
		if (address >= replacement->start && address < replacement->end)
			return true;
	}
	return false;
}

bool mapping_file_address(const struct mapping *mapping, u64 address, u64 *file_address)
{
	if (!mapping->binary)
		return false;
	binary_load(mapping->binary);
	if (!binary_address_of(mapping->binary, mapping->offset, mapping->end - mapping->start,
			       file_address))
		return false;
	*file_address += address - mapping->start;
	return true;
}
