#include "binary/pointers.h"

#include "binary/idioms.h"

#define CHUNK_SIZE MIB
#define MAX_FINDS 4096

struct pointers pointers_of(const struct elf_file *file)
{
	struct pointers pointers = {file};

	for_each_relocation(relocation, file)
		if (relocation.type == machine.relocations.relative && relocation.addend)
			map_put(&pointers.relocated, relocation.place, relocation.addend);
	return pointers;
}

void pointers_deinit(struct pointers *pointers)
{
	map_deinit(&pointers->relocated);
}

u64 pointer_at(const struct pointers *pointers, u64 place)
{
	return map_get(&pointers->relocated, place)
		       ?: elf_file_uint(pointers->file, place, sizeof(u64));
}

/* Older linkers put constants into the segment of the code, if that is the first. */
static u64 data_size(const struct elf_segment *segment)
{
	return segment->is_code && segment->offset ? 0 : min_u64(segment->size, MAX_SECTION_SIZE);
}

#define for_each_data_chunk(at, file)                                                          \
	vec_for_each(segment_, &(file)->segments)                                              \
		for (u64 at = segment_->address; (at)-segment_->address < data_size(segment_); \
		     (at) += CHUNK_SIZE)

void find_pointers(const struct pointers *pointers, const struct map *targets, address_list *places)
{
	auto_buffer struct buffer storage = {0};

	map_for_each(slot, &pointers->relocated)
		if (map_get(targets, slot->value))
			vec_push(places, slot->key);
	for_each_data_chunk(address, pointers->file) {
		struct bytes chunk =
			elf_file_read(pointers->file, address, CHUNK_SIZE + sizeof(u64), &storage);

		for (u64 at = -address % sizeof(u64);
		     at < CHUNK_SIZE && at + sizeof(u64) <= chunk.size; at += sizeof(u64))
			if (map_get(targets, bytes_uint_at(chunk, at, sizeof(u64))) &&
			    !map_get(&pointers->relocated, address + at))
				vec_push(places, address + at);
	}
	vec_sort(places, compare_leading_u64);
}

void find_bytes(const struct elf_file *file, struct bytes wanted, address_list *places)
{
	auto_buffer struct buffer storage = {0};

	for_each_data_chunk(address, file) {
		struct bytes rest =
			elf_file_read(file, address, CHUNK_SIZE + wanted.size - 1, &storage);
		const u8 *found;

		while (rest.size && places->count < MAX_FINDS &&
		       (found = memmem(rest.data, rest.size, wanted.data, wanted.size))) {
			vec_push(places, address + (found - storage.data));
			bytes_take(&rest, found + 1 - rest.data);
		}
	}
}

void find_pointers_to_bytes(const struct pointers *pointers, struct bytes wanted, u64 prefix_size,
			    address_list *places)
{
	auto_vec address_list texts = {0};
	auto_map struct map targets = {0};

	find_bytes(pointers->file, wanted, &texts);
	vec_for_each(text, &texts) {
		map_put(&targets, *text, true);
		map_put(&targets, *text - prefix_size, true);
	}
	if (texts.count)
		find_pointers(pointers, &targets, places);
}

char *text_in_file(const struct elf_file *file, u64 address, u64 size)
{
	auto_buffer struct buffer storage = {0};

	if (!size || size > MAX_TABLE_STRING ||
	    elf_file_read(file, address, size, &storage).size != size)
		return NULL;
	return xstrndup((const char *)storage.data, size);
}
