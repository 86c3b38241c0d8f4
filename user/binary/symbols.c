#include "binary/symbols.h"

#include "base/map.h"
#include "binary/idioms.h"

#define MAX_NESTING 8 /* how many symbols to look back over, for one that encloses others */
#define MAX_STUB_SIZE 16
#define MAX_NAME_SIZE 4096

/* Of aliases, people know `malloc` better than `__libc_malloc` or `__GI___libc_malloc`. */
static u32 rank_of(const GElf_Sym *symbol, const char *name)
{
	bool is_local = GELF_ST_BIND(symbol->st_info) == STB_LOCAL;
	const char *version = memchr(name, '@', strnlen(name, 0xff));
	u32 underscores = 0;

	while (underscores < 7 && name[underscores] == '_')
		underscores++;
	return (u32)!symbol->st_size << 24 | (u32)is_local << 20 | underscores << 16 |
	       (u32)(version && version[1] != '@') << 12 |
	       (version ? (size_t)(version - name) : strnlen(name, 0xff));
}

static bool is_function(const struct elf_file *file, const GElf_Sym *symbol)
{
	u8 type = GELF_ST_TYPE(symbol->st_info);

	if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= file->sections.count ||
	    !(file->sections.items[symbol->st_shndx].header.sh_flags & SHF_EXECINSTR))
		return false;
	/* Without a type, a local symbol is as likely to be a label within a function. */
	return type == STT_FUNC || type == STT_GNU_IFUNC ||
	       (type == STT_NOTYPE &&
		(symbol->st_size || GELF_ST_BIND(symbol->st_info) != STB_LOCAL));
}

static void add_table(struct symbols *symbols, const struct elf_file *file, const char *name)
{
	const struct elf_section *table = file ? elf_file_section(file, name) : NULL;

	if (!table || !elf_section_bytes(table).size ||
	    table->header.sh_link >= file->sections.count)
		return;

	struct bytes names = elf_section_bytes(&file->sections.items[table->header.sh_link]);
	struct bytes hidden = !strcmp(name, ".dynsym")
				      ? elf_section_bytes(elf_file_section(file, ".gnu.version"))
				      : (struct bytes){0};
	Elf_Data *data = elf_getdata(table->handle, NULL);
	GElf_Sym symbol;

	/* With a NUL at the end, no name needs measuring to be safe. */
	if (!names.size || names.data[names.size - 1])
		return;
	for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
		if (!is_function(file, &symbol) || symbol.st_name >= names.size ||
		    !names.data[symbol.st_name] || symbol.st_size > UINT32_MAX)
			continue;

		const char *text = (const char *)names.data + symbol.st_name;
		/* Kept only for old programs, as `cfree` is for `free`. */
		bool is_old_version =
			bytes_uint_at(hidden, (u64)i * sizeof(u16), sizeof(u16)) >> 15;

		vec_push(&symbols->sorted, {symbol.st_value, text, symbol.st_size,
					    rank_of(&symbol, text) | is_old_version << 12,
					    GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC});
	}
}

void symbols_add_file(struct symbols *symbols, const struct elf_file *file)
{
	add_table(symbols, file, ".symtab");
	add_table(symbols, file, ".dynsym");
}

struct dynamic_symbol dynamic_symbols_of(const struct elf_file *file)
{
	return (struct dynamic_symbol){
		.rest = elf_section_bytes(file->is_native ? elf_file_section(file, ".dynsym")
							  : NULL),
		.names = elf_section_bytes(elf_file_section(file, ".dynstr"))};
}

bool dynamic_symbol_next(struct dynamic_symbol *at)
{
	Elf64_Sym symbol;

	if (at->rest.size < sizeof(symbol))
		return false;
	memcpy(&symbol, bytes_take(&at->rest, sizeof(symbol)).data, sizeof(symbol));
	at->name = bytes_string_at(at->names, symbol.st_name);
	at->value = symbol.st_value;
	at->is_defined = symbol.st_shndx != SHN_UNDEF;
	return true;
}

u64 exported_address(const struct elf_file *file, const char *name)
{
	u64 address = 0;

	for_each_dynamic_symbol(symbol, file)
		if (symbol.is_defined && !strcmp(symbol.name, name))
			address = symbol.value;
	return address;
}

/* One that no table lists. Takes over the name. */
static void add_synthetic(struct symbols *symbols, u64 address, u32 size, char *name)
{
	vec_push(&symbols->synthetic_names, name);
	vec_push(&symbols->sorted, {address, name, size, 0});
}

static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	return COMPARE(a->address, b->address)
		       ?: COMPARE(a->rank, b->rank) ?: strncmp(a->name, b->name, 0xff);
}

void symbols_sort(struct symbols *symbols)
{
	size_t kept = 0;

	vec_sort(&symbols->sorted, compare_symbols);
	vec_for_each(symbol, &symbols->sorted) {
		struct symbol *last = kept ? &symbols->sorted.items[kept - 1] : NULL;

		if (!last || last->address != symbol->address)
			symbols->sorted.items[kept++] = *symbol;
		else if (strncmp(last->name, symbol->name, KIB) != 0)
			last->has_aliases = true;
	}
	symbols->sorted.count = kept;
}

void symbols_deinit(struct symbols *symbols)
{
	vec_free_all(&symbols->synthetic_names);
	vec_deinit(&symbols->sorted);
}

const struct symbol *symbols_covering(const struct symbols *symbols, u64 address)
{
	size_t before = vec_count_at_most(&symbols->sorted, address);

	for (size_t back = 1; back <= before && back <= MAX_NESTING; back++) {
		const struct symbol *symbol = &symbols->sorted.items[before - back];

		if (address - symbol->address < symbol->size)
			return symbol;
	}
	return NULL;
}

const struct symbol *symbols_at(const struct symbols *symbols, u64 address)
{
	const struct symbol *symbol = vec_floor(&symbols->sorted, address);

	return symbol && symbol->address == address ? symbol : NULL;
}

struct slot_names {
	struct symbols *symbols;
	struct read_budget *budget;
	struct map by_address;
};

/* The slot of an indirect function names only its resolver, which has the function's name. */
static const char *target_of(const struct symbols *symbols, const struct relocation *slot)
{
	bool is_indirect = slot->type == machine.relocations.indirect;
	const struct symbol *resolver = is_indirect ? symbols_at(symbols, slot->addend) : NULL;

	if (slot->type == machine.relocations.jump_slot ||
	    slot->type == machine.relocations.global_data)
		return slot->symbol;
	return resolver ? resolver->name : "";
}

static void name_stub(void *context, struct address_range stub, u64 slot)
{
	const struct slot_names *slots = context;
	const char *target = map_get_pointer(&slots->by_address, slot) ?: "";
	size_t length = strnlen(target, MAX_NAME_SIZE);
	const char *end = memchr(target, '@', length) ?: target + length;

	if (length && read_budget_take(slots->budget, length))
		add_synthetic(slots->symbols, stub.start, stub.end - stub.start,
			      xasprintf("%.*s@plt", (int)(end - target), target));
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
		u64 size = symbol.size <= MAX_STUB_SIZE ? symbol.size : 0;
		struct bytes code = elf_file_read(file, symbol.address, size, &storage);
		struct instruction last = {.address = symbol.address};

		while (code.size && last.flow != FLOW_JUMP)
			last = decode_instruction(&code, last.address + last.size);
		if (last.flow == FLOW_JUMP)
			add_synthetic(symbols, last.target, 0, xstrdup(symbol.name));
	}
	symbols_sort(symbols);
}
