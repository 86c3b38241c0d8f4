#include "process/binary.h"

#include "base/log.h"
#include "base/units.h"
#include "binary/stubs.h"
#include "os/clock.h"

struct binary *binary_set_get(struct binary_set *set, const struct mapped_file *file)
{
	struct binary *binary = map_get_pointer(&set->by_file, (uintptr_t)file);

	if (!binary) {
		binary = NEW(struct binary);
		binary->source = file;
		binary->search = set->search;
		map_put_pointer(&set->by_file, (uintptr_t)file, binary);
	}
	return binary;
}

void binary_set_deinit(struct binary_set *set)
{
	map_for_each(slot, &set->by_file) {
		struct binary *binary = map_slot_pointer(slot);

		dwarf_info_destroy(binary->dwarf);
		unwind_table_deinit(&binary->table);
		symbols_deinit(&binary->symbols);
		go_table_destroy(binary->go);
		elf_file_destroy(binary->mini_debug);
		elf_file_destroy(binary->debug);
		elf_file_destroy(binary->elf);
		free(binary);
	}
	map_deinit(&set->by_file);
}

static void load_symbols(struct binary *binary)
{
	if (!has_dwarf(binary->elf))
		binary->debug = find_debug_file(binary->elf, binary->source->path, binary->search);
	if (!binary->debug)
		binary->mini_debug = unpack_mini_debug_info(binary->elf);

	const struct elf_file *files[] = {binary->elf, binary->debug, binary->mini_debug};

	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		if (files[i])
			symbols_add_file(&binary->symbols, files[i]);
	symbols_sort(&binary->symbols);
	name_plt_entries(&binary->symbols, binary->elf);
	if (binary->source->is_vdso)
		name_jump_targets(&binary->symbols, binary->elf);
}

void binary_load(struct binary *binary)
{
	if (binary->is_loaded)
		return;

	u64 start = monotonic_now();

	binary->is_loaded = true;
	binary->elf = elf_file_create(mapped_file_open(binary->source));
	if (!binary->elf)
		return;
	load_symbols(binary);
	binary->go = go_table_create(binary->elf);
	unwind_table_init(&binary->table, binary->elf, binary->go, &binary->symbols);
	log_debug("%s: %zu symbols and a table of %s in %s", binary->source->path,
		  binary->symbols.sorted.count,
		  format_size(binary->table.word_count * sizeof(u64)).text,
		  format_duration(monotonic_now() - start).text);
}

bool binary_address_of(const struct binary *binary, u64 offset, u64 size, u64 *address)
{
	const struct elf_segment *best = NULL;

	if (!binary->elf)
		return false;
	/* Segments can share a page of the file, so a mapping may begin in the one before its own.
	 */
	vec_for_each(segment, &binary->elf->segments) {
		bool overlaps =
			offset < segment->offset + segment->size && segment->offset < offset + size;

		if (overlaps && (!best || (segment->is_code && !best->is_code)))
			best = segment;
	}
	if (best)
		*address = best->address + offset - best->offset;
	return best;
}

static struct dwarf_info *dwarf_of(struct binary *binary)
{
	const struct elf_file *file = binary->debug ?: binary->elf;

	if (!binary->has_tried_dwarf && has_dwarf(file)) {
		u64 start = monotonic_now();

		binary->dwarf = dwarf_info_create(file, binary->search);
		log_debug("%s: DWARF %s in %s", binary->source->path,
			  binary->dwarf ? "opened" : "refused",
			  format_duration(monotonic_now() - start).text);
	}
	binary->has_tried_dwarf = true;
	/* It is mapped, so a file that was overwritten would now describe some other program. */
	return binary->debug || mapped_file_is_intact(binary->source) ? binary->dwarf : NULL;
}

void binary_locate(struct binary *binary, u64 address, struct source_frames *found,
		   u64 *function_start)
{
	if (binary->go && go_table_locate(binary->go, address, found))
		return;

	struct dwarf_info *dwarf = dwarf_of(binary);

	if (!dwarf || !dwarf_info_locate(dwarf, address, found)) {
		found->count = 1;
		found->frames[0] = (struct source_frame){0};
	}

	const struct address_range *function = find_range(&binary->table.functions, address);
	const struct symbol *symbol = symbols_covering(&binary->symbols, address);

	*function_start = function ? function->start : address;
	if (!symbol && function) {
		/* A signal trampoline's unwind data begins one byte early. */
		*function_start +=
			unwind_table_rule(&binary->table, function->start) == RULE_SIGNAL &&
			!symbols_at(&binary->symbols, function->start);
		symbol = symbols_at(&binary->symbols, *function_start);
		if (symbol && symbol->size)
			symbol = NULL;
	}
	if (symbol)
		found->frames[found->count - 1].name = symbol->name;
}
