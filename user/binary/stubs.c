#include "binary/stubs.h"

#include "base/map.h"
#include "binary/idioms.h"

#define MAX_STUB_SIZE 16
#define MAX_NAME_SIZE 4096

struct slot_names {
	struct symbols *symbols;
	struct read_budget *budget;
	struct map by_address;
};

/* The slot of an indirect function names only its resolver, which has the function's name. */
static const char *target_of(const struct symbols *symbols, const struct relocation *slot)
{
	const struct symbol *resolver = slot->type == machine.relocations.indirect
						? symbols_at(symbols, slot->addend)
						: NULL;
	bool is_by_name = slot->type == machine.relocations.jump_slot ||
			  slot->type == machine.relocations.global_data;

	return resolver ? resolver->name : is_by_name ? slot->symbol : "";
}

static void name_stub(void *context, struct address_range stub, u64 slot)
{
	const struct slot_names *slots = context;
	const char *target = map_get_pointer(&slots->by_address, slot);
	size_t length = target ? strnlen(target, MAX_NAME_SIZE) : 0;
	const char *version = length ? memchr(target, '@', length) : NULL;

	if (length && read_budget_take(slots->budget, length))
		symbols_add_synthetic(
			slots->symbols, stub.start, stub.end - stub.start,
			xasprintf("%.*s@plt", (int)(version ? version - target : (ptrdiff_t)length),
				  target));
}

void name_plt_entries(struct symbols *symbols, const struct elf_file *file)
{
	static const char *const tables[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
	struct slot_names slots = {symbols, file->budget};

	for_each_relocation(slot, file)
		if (*target_of(symbols, &slot))
			map_put_pointer(&slots.by_address, slot.place, target_of(symbols, &slot));
	for (size_t i = 0; i < ARRAY_SIZE(tables) && slots.by_address.count; i++) {
		const struct elf_section *section = elf_file_section(file, tables[i]);

		if (section)
			visit_stubs(elf_section_bytes(section), section->header.sh_addr, name_stub,
				    &slots);
	}
	map_deinit(&slots.by_address);
	symbols_sort(symbols);
}

void name_jump_targets(struct symbols *symbols, const struct elf_file *file)
{
	auto_buffer struct buffer storage = {0};

	for (size_t i = 0, count = symbols->sorted.count; i < count; i++) {
		struct symbol symbol = symbols->sorted.items[i];
		struct bytes code =
			elf_file_read(file, symbol.address,
				      symbol.size <= MAX_STUB_SIZE ? symbol.size : 0, &storage);
		struct instruction last = {.address = symbol.address};

		while (code.size && last.flow != FLOW_JUMP)
			last = decode_instruction(&code, last.address + last.size);
		if (last.flow == FLOW_JUMP)
			symbols_add_synthetic(symbols, last.target, 0, xstrdup(symbol.name));
	}
	symbols_sort(symbols);
}
