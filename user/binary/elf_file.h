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
	struct read_budget *budget; /* NULL once its size has been charged */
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

static inline struct bytes elf_data_bytes(const Elf_Data *data)
{
	return data && data->d_buf ? bytes_of(data->d_buf, data->d_size) : (struct bytes){0};
}

const struct elf_segment *elf_file_segment_at(const struct elf_file *file, u64 address);
/* Reads loaded contents into `storage`: `size` bytes, or fewer where the segment ends. */
struct bytes elf_file_read(const struct elf_file *file, u64 address, u64 size,
			   struct buffer *storage);
/* An integer of 1 to 8 bytes, or 0 if it is not there. */
u64 elf_file_uint(const struct elf_file *file, u64 address, size_t size);

/* The address of a loaded note's contents, or 0. */
u64 elf_file_find_note(const struct elf_file *file, const char *name, u32 type);
/* Where in the file a loaded address is. */
bool elf_file_offset_of(const struct elf_file *file, u64 address, u64 *offset);
/* The address of the code that was mapped from `offset`. */
bool segments_address_of(const segment_list *segments, u64 offset, u64 size, u64 *address);

struct elf_note {
	u32 type;
	struct bytes owner, contents;
};

/* Consumes one. Even those that are aligned to 8 bytes are padded only to 4. */
struct elf_note elf_note_read(struct bytes *in);

/* One that the loader applies. */
struct relocation {
	u64 place, addend;
	u32 type, symbol_index;
	const char *symbol; /* "" if it has none */

	/* The state of the loop. */
	const struct elf_file *file;
	size_t tables_read;
	struct bytes rest, symbols, names;
	struct buffer storage;
};

bool relocation_next(struct relocation *at);

static inline void relocation_deinit(struct relocation *at)
{
	buffer_deinit(&at->storage);
}

#define for_each_relocation(each, in_file) \
	for (SCOPED(relocation) each = {.file = (in_file)}; relocation_next(&(each));)
