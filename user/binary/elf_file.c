#include "binary/elf_file.h"

#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"
#include "binary/idioms.h"

#define MAX_SEGMENTS 256
#define MAX_NOTES_SIZE (64 * KIB)
#define MAX_DYNAMIC_SIZE (16 * KIB)
#define MAX_BUILD_ID_SIZE 64

struct elf_note elf_note_read(struct bytes *in)
{
	u64 owner_size = bytes_u32(in), size = bytes_u32(in);
	struct elf_note note = {bytes_u32(in)};

	note.owner = bytes_slice(bytes_take(in, align_up(owner_size, 4)), 0, owner_size);
	note.contents = bytes_take(in, size);
	bytes_take(in, -size % 4);
	return note;
}

static struct bytes read_chunk(const struct elf_file *file, u64 offset, u64 size)
{
	return elf_data_bytes(elf_getdata_rawchunk(file->elf, (i64)offset, size, ELF_T_BYTE));
}

static void read_build_id(struct elf_file *file, u64 offset, u64 size)
{
	if (file->build_id || size > MAX_NOTES_SIZE || !read_budget_take(file->budget, size))
		return;
	for (struct bytes in = read_chunk(file, offset, size); in.size && !file->build_id;) {
		struct elf_note note = elf_note_read(&in);
		struct buffer hex = {0};

		if (note.type != NT_GNU_BUILD_ID || note.contents.failed ||
		    note.contents.size > MAX_BUILD_ID_SIZE ||
		    !bytes_start_with(note.owner, "GNU", 4))
			continue;
		text_append_hex(&hex, note.contents);
		file->build_id = buffer_string(&hex);
	}
}

/* Some libraries can be run too, but only a program has a debugger's entry or this flag. */
static bool is_marked_as_program(const struct elf_file *file, u64 offset, u64 size)
{
	for (struct bytes in = read_chunk(file, offset, min_u64(size, MAX_DYNAMIC_SIZE));
	     in.size;) {
		u64 tag = bytes_u64(&in), value = bytes_u64(&in);

		if (tag == DT_DEBUG || (tag == DT_FLAGS_1 && value & DF_1_PIE))
			return true;
	}
	return false;
}

static void read_segments(struct elf_file *file)
{
	GElf_Phdr header;

	for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(file->elf, i, &header); i++) {
		u64 in_file =
			min_u64(header.p_filesz, file->size - min_u64(header.p_offset, file->size));

		if (header.p_type == PT_LOAD && header.p_vaddr < INT64_MAX)
			vec_push(&file->segments, {header.p_vaddr, in_file, header.p_offset,
						   header.p_flags & PF_X, header.p_flags & PF_W});
		else if (header.p_type == PT_GNU_EH_FRAME)
			file->eh_frame_header = header.p_vaddr;
		else if (header.p_type == PT_TLS)
			file->tls = header;
		else if (header.p_type == PT_DYNAMIC)
			file->is_program |= is_marked_as_program(file, header.p_offset, in_file);
		if (header.p_type == PT_NOTE) {
			read_build_id(file, header.p_offset, in_file);
			vec_push(&file->notes, {header.p_vaddr, in_file});
		}
	}
}

static void read_sections(struct elf_file *file)
{
	size_t count = 0, names = 0;
	GElf_Shdr header;

	if (elf_getshdrnum(file->elf, &count) || elf_getshdrstrndx(file->elf, &names) ||
	    !gelf_getshdr(elf_getscn(file->elf, names), &header) ||
	    header.sh_size > MAX_SECTION_SIZE || header.sh_flags & SHF_COMPRESSED ||
	    !read_budget_take(file->budget, header.sh_size))
		return;
	for (size_t i = 0; i < count; i++) {
		Elf_Scn *handle = elf_getscn(file->elf, i);

		if (!gelf_getshdr(handle, &header))
			return;
		vec_push(&file->sections, {elf_strptr(file->elf, names, header.sh_name) ?: "",
					   header, handle, file->budget});
		if (header.sh_type == SHT_NOTE)
			read_build_id(file, header.sh_offset, header.sh_size);
	}
}

/* libelf allocates for all headers at once, and the extended forms can claim billions. */
static bool has_plain_header(struct bytes start)
{
	bool is_64_bit = bytes_uint_at(start, EI_CLASS, 1) == ELFCLASS64;

#define FIELD(name, size)                                                                         \
	bytes_uint_at(start, is_64_bit ? offsetof(Elf64_Ehdr, name) : offsetof(Elf32_Ehdr, name), \
		      size)
	return bytes_start_with(start, ELFMAG, SELFMAG) &&
	       bytes_uint_at(start, EI_DATA, 1) == ELFDATA2LSB && FIELD(e_phnum, 2) != PN_XNUM &&
	       (FIELD(e_shnum, 2) || !FIELD(e_shoff, is_64_bit ? 8 : 4));
#undef FIELD
}

static struct elf_file *finish_creating(struct elf_file *file)
{
	GElf_Ehdr header;

	if (!file->elf || !gelf_getehdr(file->elf, &header)) {
		elf_file_destroy(file);
		return NULL;
	}
	file->entry = header.e_entry;
	file->is_program = header.e_type == ET_EXEC;
	file->is_native =
		header.e_machine == machine.elf_machine && header.e_ident[EI_CLASS] == ELFCLASS64;
	read_sections(file);
	read_segments(file);
	file->build_id = file->build_id ?: xstrdup("");
	return file;
}

struct elf_file *elf_file_create(int fd, struct read_budget *budget)
{
	struct elf_file *file = NEW(struct elf_file);
	struct stat status;
	Elf64_Ehdr header;

	elf_version(EV_CURRENT);
	file->fd = fd;
	file->budget = budget;
	if (fd >= 0 && !fstat(fd, &status) && read_all_at(fd, &header, sizeof(header), 0) &&
	    has_plain_header(bytes_of(&header, sizeof(header)))) {
		file->size = status.st_size;
		file->elf = elf_begin(fd, ELF_C_READ, NULL);
	}
	return finish_creating(file);
}

struct elf_file *elf_file_from_memory(struct buffer *image, struct read_budget *budget)
{
	struct elf_file *file = NEW(struct elf_file);

	elf_version(EV_CURRENT);
	*file = (struct elf_file){
		.fd = -1, .image = image->data, .budget = budget, .size = image->size};
	if (has_plain_header(buffer_bytes(image)))
		file->elf = elf_memory(file->image, file->size);
	*image = (struct buffer){0};
	return finish_creating(file);
}

void elf_file_destroy(struct elf_file *file)
{
	if (!file)
		return;
	elf_end(file->elf);
	cleanup_fd(&file->fd);
	vec_deinit(&file->segments);
	vec_deinit(&file->notes);
	vec_deinit(&file->sections);
	free(file->build_id);
	free(file->image);
	free(file);
}

const struct elf_section *elf_file_section(const struct elf_file *file, const char *name)
{
	return vec_find(section, &file->sections,
			section->header.sh_type != SHT_NOBITS && !strcmp(section->name, name));
}

struct bytes elf_section_bytes(const struct elf_section *section)
{
	GElf_Shdr header;
	GElf_Chdr compression;

	/* Decompressing changes the header, so ask for the current one. */
	if (!section || !gelf_getshdr(section->handle, &header) ||
	    header.sh_size > MAX_SECTION_SIZE || !read_budget_take(section->budget, header.sh_size))
		return (struct bytes){0};
	if (header.sh_flags & SHF_COMPRESSED &&
	    (!gelf_getchdr(section->handle, &compression) ||
	     compression.ch_size > MAX_SECTION_SIZE ||
	     !read_budget_take(section->budget, compression.ch_size) ||
	     elf_compress(section->handle, 0, 0) < 0))
		return (struct bytes){0};
	((struct elf_section *)section)->budget = NULL;
	return elf_data_bytes(elf_getdata(section->handle, NULL));
}

const struct elf_segment *elf_file_segment_at(const struct elf_file *file, u64 address)
{
	return vec_find(segment, &file->segments, address - segment->address < segment->size);
}

struct bytes elf_file_read(const struct elf_file *file, u64 address, u64 size,
			   struct buffer *storage)
{
	const struct elf_segment *segment = elf_file_segment_at(file, address);

	storage->size = 0;
	if (!segment)
		return buffer_bytes(storage);

	u64 within = address - segment->address, offset = segment->offset + within;

	size = min_u64(min_u64(size, segment->size - within), MAX_SECTION_SIZE);
	if (!read_budget_take(file->budget, size))
		return buffer_bytes(storage);
	if (file->image)
		buffer_append(storage, (const u8 *)file->image + offset, size);
	else if (read_all_at(file->fd, buffer_reserve(storage, size), size, offset))
		storage->size = size;
	return buffer_bytes(storage);
}

u64 elf_file_uint(const struct elf_file *file, u64 address, size_t size)
{
	auto_buffer struct buffer storage = {0};

	return bytes_uint_at(elf_file_read(file, address, size, &storage), 0, size);
}

/* A segment's alignment says nothing, as mold mixes notes of both kinds. */
u64 elf_file_find_note(const struct elf_file *file, const char *name, u32 type)
{
	auto_buffer struct buffer storage = {0};

	vec_for_each(notes, &file->notes) {
		struct bytes in = elf_file_read(file, notes->address,
						min_u64(notes->size, MAX_NOTES_SIZE), &storage);

		while (in.size) {
			struct elf_note note = elf_note_read(&in);

			if (note.type == type && note.contents.size &&
			    bytes_start_with(note.owner, name, strlen(name) + 1))
				return notes->address + (note.contents.data - storage.data);
		}
	}
	return 0;
}

bool elf_file_offset_of(const struct elf_file *file, u64 address, u64 *offset)
{
	const struct elf_segment *segment = elf_file_segment_at(file, address);

	if (segment)
		*offset = segment->offset + (address - segment->address);
	return segment;
}

bool segments_address_of(const segment_list *segments, u64 offset, u64 size, u64 *address)
{
	const struct elf_segment *best = NULL;

	/* Segments can share a page of the file, so a mapping may begin in the previous one. */
	vec_for_each(segment, segments) {
		bool overlaps =
			offset < segment->offset + segment->size && segment->offset < offset + size;

		if (overlaps && (!best || (segment->is_code && !best->is_code)))
			best = segment;
	}
	if (best)
		*address = best->address + offset - best->offset;
	return best;
}

/* The tables can be large and are needed once, so they are not left in libelf's care. */
static void read_relocation_table(struct relocation *at)
{
	const struct elf_file *file = at->file;
	const struct elf_section *table = at->tables_read++ ? elf_file_section(file, ".rela.plt") : elf_file_section(file, ".rela.dyn") ?: elf_file_section(file, ".rela");

	at->symbols = elf_section_bytes(elf_file_section(file, ".dynsym"));
	at->names = elf_section_bytes(elf_file_section(file, ".dynstr"));
	if (table)
		at->rest = elf_file_read(file, table->header.sh_addr, table->header.sh_size,
					 &at->storage);
}

bool relocation_next(struct relocation *at)
{
	while (at->rest.size < sizeof(Elf64_Rela)) {
		if (at->tables_read == 2 || !at->file->is_native)
			return false;
		read_relocation_table(at);
	}
	at->place = bytes_u64(&at->rest);
	at->type = bytes_u32(&at->rest);
	at->symbol_index = bytes_u32(&at->rest);
	at->addend = bytes_u64(&at->rest);
	at->symbol = bytes_string_at(at->names, bytes_uint_at(at->symbols,
							      at->symbol_index * sizeof(Elf64_Sym),
							      sizeof(Elf64_Word)));
	return true;
}
