/* Finds tables in a file's data by what they point to. Addresses are the file's own. */
#pragma once

#include "base/map.h"
#include "binary/elf_file.h"

typedef VEC(u64) address_list;

struct pointers {
	const struct elf_file *file;
	struct map relocated; /* by place: what the loader puts there */
};

struct pointers pointers_of(const struct elf_file *file);
void pointers_deinit(struct pointers *pointers);

/* The word there, once it is loaded; 0 if there is none. */
u64 pointer_at(const struct pointers *pointers, u64 place);
/* Appends the places that hold any of the map's keys. */
void find_pointers(const struct pointers *pointers, const struct map *targets,
		   address_list *places);

/* Appends the first few places outside code at which the bytes are. */
void find_bytes(const struct elf_file *file, struct bytes wanted, address_list *places);
/* Appends the places that point to the bytes, or to `prefix_size` before them. */
void find_pointers_to_bytes(const struct pointers *pointers, struct bytes wanted, u64 prefix_size,
			    address_list *places);
/* NULL unless all of it is there, and is at most MAX_TABLE_STRING. The caller frees it. */
char *text_in_file(const struct elf_file *file, u64 address, u64 size);
