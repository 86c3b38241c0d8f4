#include "process/moved_text.h"

#include <limits.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"
#include "os/foreign_path.h"
#include "os/mapped_file.h"
#include "os/target_memory.h"

#define HUGE_PAGE_SIZE (2 * MIB)
#define PIECE_SIZE (4 * KIB)
/* Of one copy. Those between two that are alike count as alike. */
#define MAX_COMPARED_PIECES 1024
#define PATCHED_DIVISOR 16 /* so much may differ, by breakpoints and the loader's patches */
#define MAX_HEADERS_SIZE MIB
#define MAX_SEGMENT_GAP (32 * MIB)
#define MAX_SEGMENTS_TRIED 8
#define MAX_COMPARED_SIZE (MAX_SEGMENTS_TRIED * MAX_COMPARED_PIECES * PIECE_SIZE)
#define MAX_COPIES 64 /* in one process */

enum likeness { UNDECIDED, EMPTY, ALIKE, UNLIKE };

bool may_be_text_copy(const struct code_mapping *mapping)
{
	if (!mapping->inode)
		return *mapping->path != '[' || starts_with(mapping->path, "[anon") ||
		       !strcmp(mapping->path, "[heap]");
	return ends_with(mapping->path, " (deleted)") ||
	       (mapping->start | mapping->end) % HUGE_PAGE_SIZE == 0;
}

static enum likeness compare_piece(const struct text_copy *copy, const struct target_memory *memory,
				   u64 address, struct bytes original)
{
	u8 seen[PIECE_SIZE];
	size_t used = 0, used_in_copy = 0, different = 0;

	/* A file's page is not in the process until that has touched it. */
	if (!target_memory_read(memory, seen, original.size, address) &&
	    !read_all_at(copy->file, seen, original.size,
			 copy->offset + address - copy->range.start))
		return EMPTY;
	for (size_t i = 0; i < original.size; i++) {
		used += !!original.data[i];
		used_in_copy += !!seen[i];
		different += seen[i] != original.data[i];
	}
	if (!used_in_copy)
		return used ? EMPTY : UNDECIDED;
	return different <= used / PATCHED_DIVISOR ? ALIKE : UNLIKE;
}

/* `code` is where a segment and the copy overlap. A part ends at the first page that differs. */
static bool compare_segment(const struct text_copy *copy, const struct elf_file *file, u64 bias,
			    struct address_range code, range_list *parts)
{
	u64 first = code.start & -PIECE_SIZE, last = (code.end - 1) & -PIECE_SIZE;
	u64 stride = align_up((last - first) / MAX_COMPARED_PIECES + 1, PIECE_SIZE);
	struct address_range part = {first, first};
	auto_buffer struct buffer storage = {0};
	SCOPED(target_memory) memory;
	enum likeness latest = UNDECIDED;
	bool is_filled = true;

	target_memory_init(&memory, copy->tid);
	for (u64 at = first; at <= last; at = at == last ? last + 1 : min_u64(at + stride, last)) {
		u64 start = max_u64(at, code.start), end = min_u64(at + PIECE_SIZE, code.end);
		struct bytes original = elf_file_read(file, start - bias, end - start, &storage);
		enum likeness likeness = compare_piece(copy, &memory, start, original);

		/* Code that is swapped out, or not copied yet, counts as its neighbours do. */
		is_filled &= likeness != EMPTY;
		if (likeness < ALIKE)
			continue;
		if (likeness == ALIKE && latest == UNLIKE)
			part.start = at;
		if (likeness == ALIKE)
			part.end = at + PIECE_SIZE;
		else if (latest == ALIKE)
			vec_push(parts, part);
		latest = likeness;
	}
	if (latest == ALIKE)
		vec_push(parts, {part.start, last + PIECE_SIZE});
	return is_filled;
}

bool find_copied_code(const struct text_copy *copy, const struct elf_file *file, u64 bias,
		      range_list *parts)
{
	bool is_filled = true;
	size_t tried = 0;
	u64 done = copy->range.start;

	vec_for_each(segment, &file->segments) {
		struct address_range code = {
			max_u64(segment->address + bias, done),
			min_u64(segment->address + bias + segment->size, copy->range.end)};

		if (!segment->is_code || code.start >= code.end || tried++ >= MAX_SEGMENTS_TRIED)
			continue;
		is_filled &= compare_segment(copy, file, bias, code, parts);
		done = align_up(code.end, PIECE_SIZE);
	}
	return is_filled;
}

/* What one look at a process has found. */
struct scan {
	mapping_visitor *visit;
	void *context;
	u32 tid;
	VEC(struct code_mapping) mappings; /* all of them, with paths of their own */
	struct range program_code;
	size_t copies_left;
};

static void keep_mapping(void *context, u32 tid, const struct code_mapping *mapping)
{
	struct scan *scan = context;

	scan->tid = tid;
	if (!mapping->inode && mapping->is_data)
		return;
	vec_push(&scan->mappings, *mapping);
	vec_last(&scan->mappings)->path = xstrdup(mapping->path);
}

static bool is_same_file(const struct code_mapping *a, const struct code_mapping *b)
{
	return a->inode == b->inode && a->device == b->device;
}

/* The parts become mappings of the original's file. What lies between them stays as it is. */
static void visit_parts(const struct scan *scan, const struct code_mapping *mapping,
			const struct code_mapping *original, const struct elf_file *file, u64 bias,
			const range_list *parts)
{
	struct code_mapping rest = *mapping;

	vec_for_each(part, parts) {
		struct code_mapping copy = {
			part->start,	part->end,	  .inode = original->inode,
			original->path, original->device, .original = original};

		rest.end = part->start;
		if (rest.start < rest.end)
			scan->visit(scan->context, scan->tid, &rest);
		vec_for_each(segment, &file->segments)
			if (segment->is_code && segment->address + bias < part->end)
				copy.offset =
					segment->offset + part->start - bias - segment->address;
		scan->visit(scan->context, scan->tid, &copy);
		rest.offset += part->end - rest.start;
		rest.start = part->end;
	}
	rest.end = mapping->end;
	if (rest.start < rest.end)
		scan->visit(scan->context, scan->tid, &rest);
}

static int open_contents(u32 tid, const struct code_mapping *mapping)
{
	auto_close int handle = mapping->inode ? open_mapped_handle(tid, mapping) : -1;

	return handle >= 0 ? reopen_handle(handle) : -1;
}

/* Where the file is loaded, if that mapping of it is of this segment. Segments can share a page. */
static bool find_bias(const struct code_mapping *original, const struct elf_segment *segment,
		      u64 *bias)
{
	*bias = original->start - original->offset + segment->offset - segment->address;
	return original->offset + getpagesize() > segment->offset &&
	       original->offset < segment->offset + segment->size;
}

/* Returns false, and visits nothing, unless some of the mapping is code of the original's file. */
static bool visit_as_copy(struct scan *scan, const struct code_mapping *mapping,
			  const struct code_mapping *original)
{
	struct read_budget budget = {MAX_HEADERS_SIZE + MAX_COMPARED_SIZE, UINT64_MAX};

	if (!scan->copies_left)
		return false;
	scan->copies_left--;

	struct elf_file *file = elf_file_create(open_contents(scan->tid, original), &budget);
	auto_close int backing = file ? open_contents(scan->tid, mapping) : -1;
	struct text_copy copy = {
		scan->tid, {mapping->start, mapping->end}, backing, mapping->offset};
	auto_vec range_list parts = {0};
	u64 bias = 0;

	for (size_t i = 0;
	     file && !parts.count && i < min_u64(file->segments.count, MAX_SEGMENTS_TRIED); i++) {
		const struct elf_segment *segment = &file->segments.items[i];

		/* The kernel reports where a program's first segment of code is. */
		if (!original->end)
			bias = scan->program_code.start - segment->address;
		if (original->end ? find_bias(original, segment, &bias) : segment->is_code)
			find_copied_code(&copy, file, bias, &parts);
	}
	if (parts.count)
		visit_parts(scan, mapping, original, file, bias, &parts);
	elf_file_destroy(file);
	return parts.count;
}

/* All of its mappings may be gone, the data's too. */
static bool visit_as_program(struct scan *scan, const struct code_mapping *mapping)
{
	if (mapping->start >= scan->program_code.end || mapping->end <= scan->program_code.start)
		return false;

	auto_free char *link = xasprintf("/proc/%u/exe", scan->tid);
	char path[PATH_MAX] = {0};
	struct stat status;

	return readlink(link, path, sizeof(path) - 1) > 0 && !stat(link, &status) &&
	       (u32)status.st_ino != (u32)mapping->inode &&
	       visit_as_copy(scan, mapping,
			     &(struct code_mapping){.inode = status.st_ino, path, status.st_dev});
}

/*
 * A file's data follows its code, and shows whether that is all there. So beside a JIT's code,
 * hardly a file is opened.
 */
static bool may_belong_to(const struct code_mapping *mapping, const struct code_mapping *data,
			  const struct code_mapping *file_start)
{
	return data->start - data[-1].end <= MAX_SEGMENT_GAP && !is_same_file(mapping, data) &&
	       (file_start && is_same_file(file_start, data) ? file_start < mapping : data->offset);
}

static void visit_all(struct scan *scan)
{
	const struct code_mapping *end = scan->mappings.items + scan->mappings.count;
	const struct code_mapping *data = scan->mappings.items, *file_start = NULL;

	vec_for_each(mapping, &scan->mappings) {
		if (mapping->is_data)
			continue;
		for (; data < end && (data <= mapping || !data->is_data); data++)
			if (data->inode && !data->offset &&
			    (data->is_data || !may_be_text_copy(data)))
				file_start = data;

		bool is_copy = may_be_text_copy(mapping) &&
			       (visit_as_program(scan, mapping) ||
				(data < end && may_belong_to(mapping, data, file_start) &&
				 visit_as_copy(scan, mapping, data)));

		if (!is_copy)
			scan->visit(scan->context, scan->tid, mapping);
	}
}

bool visit_code_mappings(u32 pid, mapping_visitor *visit, void *context)
{
	struct scan scan = {visit, context, .copies_left = MAX_COPIES};
	bool is_there = procfs_mappings(pid, ALL_MAPPINGS, keep_mapping, &scan);

	if (is_there) {
		scan.program_code = procfs_program_code(scan.tid);
		visit_all(&scan);
	}
	vec_for_each(mapping, &scan.mappings)
		free((char *)mapping->path);
	vec_deinit(&scan.mappings);
	return is_there;
}
