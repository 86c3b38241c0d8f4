#include "planner/callers.h"

#define CHUNK_SIZE MIB
#define MAX_REFERENCES 1024

/* Every byte of the file is looked at, so most must be turned away without a look-up. */
struct scan {
	const struct map *by_entry;
	u64 seen_until; /* chunks overlap */
	u8 filter[REFERENCE_FILTER_BITS / 8];
};

static struct callers *callers_at(const struct scan *scan, u64 address)
{
	return passes_filter(scan->filter, address) ? map_get_pointer(scan->by_entry, address)
						    : NULL;
}

static void note_reference(const struct scan *scan, u64 address)
{
	struct callers *callers = callers_at(scan, address);

	if (callers)
		callers->has_others = true;
}

void callers_deinit(struct callers *callers)
{
	vec_deinit(&callers->return_addresses);
	vec_deinit(&callers->references);
}

static void note_use(void *context, u64 target, u64 end, bool is_call)
{
	const struct scan *scan = context;
	struct callers *callers = callers_at(scan, target);

	if (!callers || end <= scan->seen_until)
		return;
	callers->has_others |= !is_call;
	if (is_call)
		vec_push(&callers->return_addresses, end);
	else if (callers->references.count < MAX_REFERENCES)
		vec_push(&callers->references, end);
}

/* The addends of relocations are in a loaded segment too. */
void find_callers(const struct binary *binary, const struct map *by_entry)
{
	auto_free struct scan *scan = NEW(struct scan);
	auto_buffer struct buffer storage = {0};

	scan->by_entry = by_entry;
	map_for_each(slot, by_entry) {
		scan->filter[slot->key % REFERENCE_FILTER_BITS / 8] |= 1 << slot->key % 8;
		((struct callers *)map_slot_pointer(slot))->has_others |=
			may_have_short_jump(binary->elf, slot->key);
	}
	for_each_dynamic_symbol(symbol, binary->elf)
		note_reference(scan, symbol.value);
	vec_for_each(segment, &binary->elf->segments) {
		for (u64 at = 0; at < min_u64(segment->size, MAX_CODE_SIZE); at += CHUNK_SIZE) {
			u64 address = segment->address + at;
			struct bytes chunk = elf_file_read(
				binary->elf, address, CHUNK_SIZE + REFERENCE_OVERLAP, &storage);

			scan->seen_until = at ? address + REFERENCE_OVERLAP : 0;
			if (segment->is_code)
				visit_references(chunk, address, scan->filter, note_use, scan);
			for (bytes_take(&chunk, -address % sizeof(u64)); chunk.size;)
				note_reference(scan, bytes_u64(&chunk));
		}
	}
}
