/* The named functions of a binary, from any number of ELF files that describe it. */
#pragma once

#include "binary/elf_file.h"

struct symbol {
	u64 address;
	const char *name;    /* mangled */
	u32 size;	     /* 0 if the file does not say, as is common in assembly */
	u32 rank : 30;	     /* among the names of one address, the lowest is used */
	u32 is_indirect : 1; /* the address is of a resolver, which picks the real function */
	u32 has_aliases : 1; /* other names were dropped for this one */
};

/* A zeroed one is empty. The files that were added must outlive it. */
struct symbols {
	VEC(struct symbol) sorted;
	VEC(char *) synthetic_names;
};

/* Its .symtab and .dynsym. `file` may be NULL. */
void symbols_add_file(struct symbols *symbols, const struct elf_file *file);
/* Call it after adding, and before finding. */
void symbols_sort(struct symbols *symbols);
void symbols_deinit(struct symbols *symbols);

/* What a file imports or exports, whether a function or not. */
struct dynamic_symbol {
	const char *name;
	u64 value;
	bool is_defined;
	struct bytes rest, names; /* the state of the loop */
};

struct dynamic_symbol dynamic_symbols_of(const struct elf_file *file);
bool dynamic_symbol_next(struct dynamic_symbol *at);

#define for_each_dynamic_symbol(each, file) \
	for (struct dynamic_symbol each = dynamic_symbols_of(file); dynamic_symbol_next(&(each));)

/* The value of the last export of that name, or 0. */
u64 exported_address(const struct elf_file *file, const char *name);

/* The symbol whose size covers `address`, or NULL. */
const struct symbol *symbols_covering(const struct symbols *symbols, u64 address);
/* The symbol that begins at `address`, or NULL. */
const struct symbol *symbols_at(const struct symbols *symbols, u64 address);

/* Adds `NAME@plt` for each PLT entry. `symbols` must be sorted, and is again afterwards. */
void name_plt_entries(struct symbols *symbols, const struct elf_file *file);
/* An exported function of the vDSO may be one jump to the real one, which then gets its name. */
void name_jump_targets(struct symbols *symbols, const struct elf_file *file);
