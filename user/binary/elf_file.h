/*
 * An ELF file that anyone may have written, and may still change. Its contents are read, not
 * mapped, so what has been checked stays as it was. Addresses are the file's own virtual ones.
 */
#pragma once

#include <gelf.h>

#include "base/buffer.h"
#include "binary/read_budget.h"

#define MAX_SECTION_SIZE (512 * MIB) /* a larger one is treated as missing */

struct elf_segment {
	u64 address;
	u64 size; /* of the part that is in the file */
	u64 offset;
	bool is_code, is_writable;
};

typedef VEC(struct elf_segment) segment_list;

struct elf_section {
	const char *name;
	GElf_Shdr header;
	Elf_Scn *handle;
	struct read_budget *budget; /* NULL once it has been paid for */
};

struct elf_file {
	Elf *elf;
	int fd;	     /* -1 if it is in memory */
	void *image; /* if it is in memory */
	struct read_budget *budget;
	u64 size;
	u64 entry;
	u64 eh_frame_header; /* its address, or 0 */
	bool is_native;	     /* it is for our own machine, and of 64 bits */
	bool is_program;     /* and no library */
	GElf_Phdr tls;
	segment_list segments; /* the loaded ones */
	segment_list notes;
	VEC(struct elf_section) sections; /* by index */
	char *build_id;			  /* in hex; "" if there is none */
};

/* Both take over what they are given, and return NULL if it is not ELF. `budget` may be NULL. */
struct elf_file *elf_file_create(int fd, struct read_budget *budget);
struct elf_file *elf_file_from_memory(struct buffer *image, struct read_budget *budget);
void elf_file_destroy(struct elf_file *file);

/* NULL if it is missing, or has no contents in this file. */
const struct elf_section *elf_file_section(const struct elf_file *file, const char *name);
/* Decompressed, and kept until the file is destroyed. Empty if `section` is NULL or unreadable. */
struct bytes elf_section_bytes(const struct elf_section *section);

/* Reads loaded contents into `storage`: `size` bytes, or fewer where the segment ends. */
struct bytes elf_file_read(const struct elf_file *file, u64 address, u64 size,
			   struct buffer *storage);

/* The address of a loaded note's contents, or 0. */
u64 elf_file_find_note(const struct elf_file *file, const char *name, u32 type);
/* Where in the file a loaded address is. */
bool elf_file_offset_of(const struct elf_file *file, u64 address, u64 *offset);
/* The address of the code that was mapped from `offset`. */
bool segments_address_of(const segment_list *segments, u64 offset, u64 size, u64 *address);

typedef void relocation_visitor(void *context, const GElf_Rela *relocation, const char *symbol);
/* The relocations that the loader applies. `symbol` is "" for those without one. */
void elf_file_relocations(const struct elf_file *file, relocation_visitor *visit, void *context);
