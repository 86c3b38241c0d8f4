#include "binary/pointers.h"

#include "binary/idioms.h"

#define CHUNK_SIZE MIB
#define MAX_FINDS 4096

static void note_relocation(void *context, const GElf_Rela *relocation, const char *symbol)
{
	if (GELF_R_TYPE(relocation->r_info) == machine.relocations.relative && relocation->r_addend)
		map_put(context, relocation->r_offset, relocation->r_addend);
}

void pointers_init(struct pointers *pointers, const struct elf_file *file)
{
	*pointers = (struct pointers){file};
	elf_file_relocations(file, note_relocation, &pointers->relocated);
}

void pointers_deinit(struct pointers *pointers)
{
	map_deinit(&pointers->relocated);
}

u64 pointer_at(const struct pointers *pointers, u64 place)
{
	auto_buffer struct buffer storage = {0};

	return map_get(&pointers->relocated, place)
		       ?: bytes_uint_at(elf_file_read(pointers->file, place, sizeof(u64), &storage),
					0, sizeof(u64));
}

typedef void chunk_visitor(void *context, u64 address, struct bytes chunk);

/*
 * Older linkers put constants into the segment of the code, so that is read too if it is the first.
 */
static void visit_data(const struct elf_file *file, size_t overlap, chunk_visitor *visit,
		       void *context)
{
	auto_buffer struct buffer storage = {0};

	vec_for_each(segment, &file->segments)
		for (u64 at = 0; (!segment->is_code || !segment->offset) &&
				 at < min_u64(segment->size, MAX_SECTION_SIZE);
		     at += CHUNK_SIZE)
			visit(context, segment->address + at,
			      elf_file_read(file, segment->address + at, CHUNK_SIZE + overlap,
					    &storage));
}

struct search {
	const struct pointers *pointers;
	const struct map *targets;
	struct bytes wanted;
	address_list *places;
};

static void match_words(void *context, u64 address, struct bytes chunk)
{
	const struct search *search = context;

	for (u64 at = -address % sizeof(u64); at < CHUNK_SIZE && at + sizeof(u64) <= chunk.size;
	     at += sizeof(u64))
		if (map_get(search->targets, bytes_uint_at(chunk, at, sizeof(u64))) &&
		    !map_get(&search->pointers->relocated, address + at))
			vec_push(search->places, address + at);
}

void find_pointers(const struct pointers *pointers, const struct map *targets, address_list *places)
{
	map_for_each(slot, &pointers->relocated)
		if (map_get(targets, slot->value))
			vec_push(places, slot->key);
	visit_data(pointers->file, sizeof(u64), match_words,
		   &(struct search){pointers, targets, .places = places});
	vec_sort(places, compare_leading_u64);
}

static void match_bytes(void *context, u64 address, struct bytes chunk)
{
	const struct search *search = context;
	const u8 *found;

	for (struct bytes rest = chunk;
	     rest.size && search->places->count < MAX_FINDS &&
	     (found = memmem(rest.data, rest.size, search->wanted.data, search->wanted.size));) {
		vec_push(search->places, address + (found - chunk.data));
		bytes_take(&rest, found + 1 - rest.data);
	}
}

void find_bytes(const struct elf_file *file, struct bytes wanted, address_list *places)
{
	visit_data(file, wanted.size - 1, match_bytes,
		   &(struct search){.wanted = wanted, .places = places});
}

char *text_in_file(const struct elf_file *file, u64 address, u64 size)
{
	auto_buffer struct buffer storage = {0};
	struct bytes text = size <= MAX_TABLE_STRING ? elf_file_read(file, address, size, &storage)
						     : (struct bytes){0};

	return size && text.size == size ? must_exist(strndup((const char *)text.data, size))
					 : NULL;
}
