/*
 * A file of code, shared by all processes that map it. Nothing is read until a sample needs it:
 * first the symbols and the unwind table, then, for names, the DWARF.
 */
#pragma once

#include "base/map.h"
#include "binary/dwarf_info.h"
#include "os/mapped_file.h"
#include "process/unwind_table.h"

struct binary {
	const struct mapped_file *source;
	const struct debug_search *search;
	bool is_loaded, has_tried_dwarf;

	struct elf_file *elf; /* NULL if it could not be opened, or is not ELF */
	struct elf_file *debug, *mini_debug;
	struct go_table *go;
	struct symbols symbols;
	struct unwind_table table;
	struct dwarf_info *dwarf;
};

/* One binary for each file. A zeroed set, given a `search`, is empty. */
struct binary_set {
	const struct debug_search *search;
	struct map by_file;
};

struct binary *binary_set_get(struct binary_set *set, const struct mapped_file *file);
void binary_set_deinit(struct binary_set *set);

/* Does nothing the second time. The functions below need it done. */
void binary_load(struct binary *binary);
/* The address in the file of the code that was mapped from `offset`. */
bool binary_address_of(const struct binary *binary, u64 offset, u64 size, u64 *address);

/*
 * The functions at an address: at least one. Names may be mangled. If the last has none,
 * `function_start` is where it begins, or `address` itself if even that is unknown.
 */
void binary_locate(struct binary *binary, u64 address, struct source_frames *found,
		   u64 *function_start);
