#include "snapshot.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/procfs.h>
#include <sys/stat.h>

#include "base/io.h"

#define KERNEL_NOTES "CORE"
#define OWN_NOTES "PROFBPF"

/* What the kernel's notes do not tell. Debuggers go by the number alone, so none is a usual one. */
enum own_note {
	NOTE_MAPS = 0x70620001,
	NOTE_STACK_START,
	NOTE_ALTERNATE_STACK, /* of the thread before it */
};

struct maps_line split_maps_line(const char *line)
{
	struct maps_line parts;
	char *at;

	parts.start = strtoull(line, &at, 16);
	parts.end = strtoull(at + 1, &at, 16);
	parts.is_readable = at[1] == 'r';
	parts.offset = strtoull(at + strlen(" rwxp"), &at, 16);
	parts.inode = strtoull(strchrnul(at + 1, ' '), &at, 10);
	parts.path = at + strspn(at, " ");
	return parts;
}

void snapshot_add_maps(struct snapshot *snapshot, char *text)
{
	for (const char *line; (line = strsep(&text, "\n"));)
		if (*line)
			vec_push(&snapshot->maps, xstrdup(line));
}

static void add_note(struct buffer *notes, const char *owner, u32 type, struct bytes contents)
{
	Elf64_Nhdr header = {strlen(owner) + 1, contents.size, type};

	buffer_append(notes, &header, sizeof(header));
	buffer_append(notes, owner, header.n_namesz);
	buffer_uint(notes, 0, -notes->size % 4);
	buffer_append(notes, contents.data, contents.size);
	buffer_uint(notes, 0, -notes->size % 4);
}

static void add_mapping_notes(struct buffer *notes, const struct snapshot *snapshot)
{
	auto_buffer struct buffer text = {0}, ranges = {0}, paths = {0}, files = {0};
	u64 count = 0;

	vec_for_each(line, &snapshot->maps) {
		struct maps_line mapping = split_maps_line(*line);
		u64 range[] = {mapping.start, mapping.end, mapping.offset / PAGE_SIZE};

		buffer_format(&text, "%s\n", *line);
		if (!mapping.inode)
			continue;
		count++;
		buffer_append(&ranges, range, sizeof(range));
		buffer_append(&paths, mapping.path, strlen(mapping.path) + 1);
	}
	buffer_uint(&files, count, sizeof(u64));
	buffer_uint(&files, PAGE_SIZE, sizeof(u64));
	buffer_append(&files, ranges.data, ranges.size);
	buffer_append(&files, paths.data, paths.size);
	add_note(notes, KERNEL_NOTES, NT_FILE, buffer_bytes(&files));
	add_note(notes, OWN_NOTES, NOTE_MAPS, buffer_bytes(&text));
}

static void add_notes(struct buffer *notes, const struct snapshot *snapshot)
{
	vec_for_each(thread, &snapshot->threads) {
		struct elf_prstatus status = {.pr_pid = thread->tid};

		memcpy(status.pr_reg, &thread->registers, sizeof(status.pr_reg));
		add_note(notes, KERNEL_NOTES, NT_PRSTATUS, bytes_of(&status, sizeof(status)));
		add_note(notes, OWN_NOTES, NOTE_ALTERNATE_STACK,
			 bytes_of(&thread->alternate_stack, sizeof(thread->alternate_stack)));
	}
	add_note(notes, KERNEL_NOTES, NT_AUXV, buffer_bytes(&snapshot->auxiliary_vector));
	add_note(notes, OWN_NOTES, NOTE_STACK_START, bytes_of(&snapshot->stack_start, sizeof(u64)));
	add_mapping_notes(notes, snapshot);
}

/* libelf writes only what is in sections, and a core has none. */
bool snapshot_save(const struct snapshot *snapshot, const char *path, struct error *error)
{
	auto_buffer struct buffer headers = {0}, notes = {0};
	const Elf64_Ehdr header = {
		.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			    EV_CURRENT},
		.e_type = ET_CORE,
		.e_machine = EM_X86_64,
		.e_version = EV_CURRENT,
		.e_phoff = sizeof(header),
		.e_ehsize = sizeof(header),
		.e_phentsize = sizeof(Elf64_Phdr),
		.e_phnum = snapshot->regions.count + 1,
	};
	u64 notes_at = sizeof(header) + header.e_phnum * sizeof(Elf64_Phdr);

	if (snapshot->regions.count + 1 >= PN_XNUM)
		return error_set(error, "cannot write %s: its memory is in too many pieces", path);
	add_notes(&notes, snapshot);
	buffer_append(&headers, &header, sizeof(header));
	buffer_append(
		&headers,
		&(Elf64_Phdr){PT_NOTE, .p_offset = notes_at, .p_filesz = notes.size, .p_align = 4},
		sizeof(Elf64_Phdr));
	vec_for_each(region, &snapshot->regions) {
		Elf64_Phdr segment = {PT_LOAD,
				      PF_R,
				      .p_offset = notes_at + notes.size + region->position,
				      .p_vaddr = region->start,
				      .p_filesz = region->is_in_file ? 0 : region->size,
				      .p_memsz = region->size};

		buffer_append(&headers, &segment, sizeof(segment));
	}

	auto_close int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	return (fd >= 0 && write_all(fd, headers.data, headers.size) &&
		write_all(fd, notes.data, notes.size) &&
		write_all(fd, snapshot->contents.data, snapshot->contents.size)) ||
	       error_errno(error, "cannot write %s", path);
}

static void take_note(struct snapshot *snapshot, u32 type, struct bytes contents)
{
	if (type == NT_PRSTATUS && contents.size == sizeof(struct elf_prstatus)) {
		struct elf_prstatus status;

		memcpy(&status, contents.data, sizeof(status));
		vec_push(&snapshot->threads, {status.pr_pid});
		memcpy(&vec_last(&snapshot->threads)->registers, status.pr_reg,
		       sizeof(status.pr_reg));
	} else if (type == NOTE_ALTERNATE_STACK && snapshot->threads.count) {
		vec_last(&snapshot->threads)->alternate_stack.start = bytes_u64(&contents);
		vec_last(&snapshot->threads)->alternate_stack.size = bytes_u64(&contents);
	} else if (type == NOTE_STACK_START) {
		snapshot->stack_start = bytes_u64(&contents);
	} else if (type == NOTE_MAPS) {
		auto_free char *text = xasprintf("%.*s", (int)contents.size, contents.data);

		snapshot_add_maps(snapshot, text);
	}
}

static bool take_segment(struct snapshot *snapshot, Elf *core, const GElf_Phdr *segment)
{
	if (add_saturating(segment->p_offset, segment->p_filesz) > snapshot->contents.size)
		return false;
	if (segment->p_type == PT_LOAD) {
		vec_push(&snapshot->regions, {segment->p_vaddr, segment->p_memsz,
					      !segment->p_filesz, segment->p_offset});
		return !segment->p_filesz || segment->p_filesz == segment->p_memsz;
	}

	Elf_Data *notes =
		elf_getdata_rawchunk(core, segment->p_offset, segment->p_filesz, ELF_T_NHDR);
	size_t next = 0, owner, contents;

	for (GElf_Nhdr note; notes && (next = gelf_getnote(notes, next, &note, &owner, &contents));)
		take_note(snapshot, note.n_type,
			  bytes_of((const u8 *)notes->d_buf + contents, note.n_descsz));
	return notes;
}

bool snapshot_load(struct snapshot *snapshot, const char *path, struct error *error)
{
	auto_close int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct buffer *file = &snapshot->contents;
	struct stat status;

	*snapshot = (struct snapshot){0};
	if (fd < 0 || fstat(fd, &status) ||
	    !read_all_at(fd, buffer_reserve(file, status.st_size), status.st_size, 0))
		return error_errno(error, "cannot read %s", path);
	file->size = status.st_size;
	snapshot->taken_at = status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec;
	elf_version(EV_CURRENT);

	Elf *core = elf_memory((char *)file->data, file->size);
	bool is_whole = true;
	GElf_Phdr segment;

	for (int i = 0; is_whole && gelf_getphdr(core, i, &segment); i++)
		is_whole = take_segment(snapshot, core, &segment);
	elf_end(core);
	return (is_whole && snapshot->threads.count && snapshot->maps.count) ||
	       error_set(error, "%s is not a whole snapshot", path);
}

void snapshot_deinit(struct snapshot *snapshot)
{
	vec_for_each(line, &snapshot->maps)
		free(*line);
	vec_deinit(&snapshot->maps);
	vec_deinit(&snapshot->threads);
	vec_deinit(&snapshot->regions);
	buffer_deinit(&snapshot->contents);
	buffer_deinit(&snapshot->auxiliary_vector);
}

/* No region spans two mappings. */
static bool read_mapped_file(const struct snapshot *snapshot, void *to, size_t size, u64 address)
{
	vec_for_each(line, &snapshot->maps) {
		struct maps_line mapping = split_maps_line(*line);

		if (address >= mapping.end)
			continue;

		auto_close int fd = open(mapping.path, O_RDONLY | O_CLOEXEC);

		/* The file's last page ends in zeros. */
		memset(to, 0, size);
		return pread(fd, to, size, mapping.offset + address - mapping.start) >= 0;
	}
	return false;
}

bool snapshot_read(const struct snapshot *snapshot, void *to, size_t size, u64 address)
{
	while (size) {
		size_t before = vec_count_at_most(&snapshot->regions, address);
		const struct snapshot_region *region =
			before ? &snapshot->regions.items[before - 1] : NULL;

		if (!region || address - region->start >= region->size)
			return false;

		size_t offset = address - region->start,
		       part = min_u64(size, region->size - offset);

		if (!region->is_in_file)
			memcpy(to, snapshot->contents.data + region->position + offset, part);
		else if (!read_mapped_file(snapshot, to, part, address))
			return false;
		to = (u8 *)to + part;
		address += part;
		size -= part;
	}
	return true;
}
