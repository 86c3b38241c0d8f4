#include "planner/callers.h"

#define CALL_OPCODE 0xe8
#define SHORT_JUMP_OPCODE 0xeb
#define CHUNK_SIZE MIB
#define OVERLAP 8
#define FILTER_BITS 65536
#define SHORT_REACH 130
#define MAX_REFERENCES 1024

/* Every byte of the file is looked at, so most must be turned away without a look-up. */
struct scan {
	const struct map *by_entry;
	u8 filter[FILTER_BITS / 8];
};

static struct callers *callers_at(const struct scan *scan, u64 address)
{
	return scan->filter[address % FILTER_BITS / 8] >> address % 8 & 1
		       ? map_get_pointer(scan->by_entry, address)
		       : NULL;
}

static void note_reference(const struct scan *scan, u64 address)
{
	struct callers *callers = callers_at(scan, address);

	if (callers)
		callers->has_others = true;
}

static void note_use(struct callers *callers, u64 end)
{
	if (!callers)
		return;
	callers->has_others = true;
	if (callers->references.count < MAX_REFERENCES)
		vec_push(&callers->references, end);
}

void callers_deinit(struct callers *callers)
{
	vec_deinit(&callers->return_addresses);
	vec_deinit(&callers->references);
}

static void scan_code(const struct scan *scan, struct bytes code, u64 address)
{
	for (size_t at = 1; at + sizeof(i32) <= code.size && at <= CHUNK_SIZE; at++) {
		u64 next = address + at + sizeof(i32);
		i32 number;

		memcpy(&number, code.data + at, sizeof(number));
		note_use(callers_at(scan, (u32)number), next);

		struct callers *callers = callers_at(scan, next + number);

		if (callers && code.data[at - 1] == CALL_OPCODE)
			vec_push(&callers->return_addresses, next);
		else if (number)
			note_use(callers, next);
	}
}

static void scan_data(const struct scan *scan, struct bytes data, u64 address)
{
	for (bytes_take(&data, -address % sizeof(u64)); data.size;)
		note_reference(scan, bytes_u64(&data));
}

static void check_export(void *context, const char *name, bool is_defined, u64 value)
{
	note_reference(context, value);
}

static void check_short_jumps(const struct binary *binary, u64 entry, struct callers *callers)
{
	auto_buffer struct buffer storage = {0};
	u64 start = entry - min_u64(entry, SHORT_REACH);
	struct bytes code = elf_file_read(binary->elf, start, 2 * SHORT_REACH, &storage);

	for (size_t at = 0; at + 2 <= code.size; at++)
		callers->has_others |= code.data[at] == SHORT_JUMP_OPCODE &&
				       start + at + 2 + (int8_t)code.data[at + 1] == entry;
}

/* The addends of relocations are in a loaded segment too. */
void find_callers(const struct binary *binary, const struct map *by_entry)
{
	auto_free struct scan *scan = NEW(struct scan);
	auto_buffer struct buffer storage = {0};

	scan->by_entry = by_entry;
	map_for_each(slot, by_entry) {
		scan->filter[slot->key % FILTER_BITS / 8] |= 1 << slot->key % 8;
		check_short_jumps(binary, slot->key, map_slot_pointer(slot));
	}
	visit_dynamic_symbols(binary->elf, check_export, scan);
	vec_for_each(segment, &binary->elf->segments) {
		for (u64 at = 0; at < min_u64(segment->size, MAX_CODE_SIZE); at += CHUNK_SIZE) {
			u64 address = segment->address + at;
			struct bytes chunk =
				elf_file_read(binary->elf, address, CHUNK_SIZE + OVERLAP, &storage);

			if (segment->is_code)
				scan_code(scan, chunk, address);
			scan_data(scan, chunk, address);
		}
	}
}
