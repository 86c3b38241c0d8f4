#include "binary/stubs.h"

#include "base/map.h"
#include "binary/instruction.h"

#define MAX_STUB_SIZE 16
#define MAX_NAME_SIZE 4096
#define INDIRECT_JUMP_SIZE 6 /* jmp *N(%rip) */

struct slot_names {
	const struct symbols *symbols;
	struct map by_address;
};

static void remember_slot(void *context, const GElf_Rela *relocation, const char *symbol)
{
	struct slot_names *slots = context;
	u32 type = GELF_R_TYPE(relocation->r_info);

	/*
	 * The slot of an indirect function names only its resolver, which bears the function's
	 * name.
	 */
	if (type == R_X86_64_IRELATIVE) {
		const struct symbol *resolver = symbols_at(slots->symbols, relocation->r_addend);

		symbol = resolver ? resolver->name : "";
	} else if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) {
		return;
	}
	if (*symbol)
		map_put_pointer(&slots->by_address, relocation->r_offset, symbol);
}

/* Linkers differ in what surrounds the jump, so look for it anywhere in the entry. */
static const char *jump_target(const struct slot_names *slots, struct bytes entry, u64 address)
{
	for (; entry.size >= INDIRECT_JUMP_SIZE; bytes_take(&entry, 1), address++) {
		struct bytes operand = bytes_from(entry, 2);

		if (bytes_start_with(entry, "\xff\x25", 2))
			return map_get_pointer(&slots->by_address, address + INDIRECT_JUMP_SIZE +
									   bytes_int(&operand, 4));
	}
	return NULL;
}

/* Entries that hold nothing but the jump take 8 bytes. The header does not always say so. */
static u32 entry_size(struct bytes code)
{
	return bytes_start_with(code, "\xff\x25", 2) &&
			       bytes_uint_at(code, INDIRECT_JUMP_SIZE, 1) != 0x68 /* push */
		       ? 8
		       : MAX_STUB_SIZE;
}

void name_plt_entries(struct symbols *symbols, const struct elf_file *file)
{
	static const char *const tables[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
	struct slot_names slots = {.symbols = symbols};

	elf_file_relocations(file, remember_slot, &slots);
	for (size_t i = 0; i < ARRAY_SIZE(tables) && slots.by_address.count; i++) {
		const struct elf_section *section = elf_file_section(file, tables[i]);
		struct bytes code = elf_section_bytes(section);
		u32 size = entry_size(code);

		for (u64 at = 0; section && at + size <= code.size; at += size) {
			u64 address = section->header.sh_addr + at;
			const char *target =
				jump_target(&slots, bytes_slice(code, at, size), address);
			size_t length = target ? strnlen(target, MAX_NAME_SIZE) : 0;
			const char *version = length ? memchr(target, '@', length) : NULL;

			if (length && read_budget_take(file->budget, length))
				symbols_add_made(symbols, address, size,
						 xasprintf("%.*s@plt",
							   (int)(version ? version - target
									 : (ptrdiff_t)length),
							   target));
		}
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
			symbols_add_made(symbols, last.target, 0, xstrdup(symbol.name));
	}
	symbols_sort(symbols);
}
