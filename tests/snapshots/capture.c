#include "capture.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/text.h"
#include "os/procfs.h"
#include "os/target_memory.h"

/* In /proc/PID/pagemap. */
#define PAGE_IS_PRESENT (1ULL << 63)
#define PAGE_IS_OF_FILE (1ULL << 61)

static bool add_region(struct snapshot *snapshot, const struct target_memory *memory,
		       struct snapshot_region region)
{
	struct buffer *contents = &snapshot->contents;

	region.position = contents->size;
	vec_push(&snapshot->regions, region);
	if (region.is_in_file)
		return true;

	u8 *room = buffer_reserve(contents, region.size);

	contents->size += region.size;
	return read_all_at(memory->contents, room, region.size, region.start);
}

static bool add_pages(struct snapshot *snapshot, const struct target_memory *memory,
		      struct maps_line mapping)
{
	/* The kernel does not let the clock's pages be read from outside. */
	if (!mapping.is_readable || mapping.start > INT64_MAX || starts_with(mapping.path, "[vvar"))
		return true;

	size_t count = (mapping.end - mapping.start) / PAGE_SIZE;
	auto_free u64 *pages = xreallocarray(NULL, count, sizeof(*pages));
	bool file_stays = mapping.inode && !ends_with(mapping.path, " (deleted)");
	u64 kind = PAGE_IS_PRESENT | (file_stays ? PAGE_IS_OF_FILE : 0);

	if (!read_all_at(memory->page_map, pages, count * sizeof(*pages),
			 mapping.start / PAGE_SIZE * sizeof(*pages)))
		return false;
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && !((pages[end] ^ pages[first]) & kind))
			end++;
		if (pages[first] & PAGE_IS_PRESENT &&
		    !add_region(snapshot, memory,
				(struct snapshot_region){mapping.start + first * PAGE_SIZE,
							 (end - first) * PAGE_SIZE,
							 pages[first] & kind & PAGE_IS_OF_FILE}))
			return false;
	}
	return true;
}

bool capture_snapshot(struct snapshot *snapshot, const struct tracer *tracer, struct error *error)
{
	const struct tracee *current = tracer_current(tracer);
	auto_buffer struct buffer storage = {0};
	struct target_memory memory;
	u32 tid = current->state.tid;
	char *maps = read_text(&storage, "/proc/%u/maps", tid);

	*snapshot = (struct snapshot){.stack_start = procfs_stack_start(tid)};

	bool is_read = maps && read_text(&snapshot->auxiliary_vector, "/proc/%u/auxv", tid);

	snapshot_add_maps(snapshot, maps);
	vec_push(&snapshot->threads, current->state);
	vec_for_each(thread, &tracer->threads)
		if (thread != current && thread->pid == current->pid)
			vec_push(&snapshot->threads, thread->state);
	target_memory_init(&memory, tid);
	vec_for_each(line, &snapshot->maps)
		is_read = is_read && add_pages(snapshot, &memory, split_maps_line(*line));
	if (!is_read)
		error_errno(error, "cannot read the memory of thread %u", tid);
	target_memory_deinit(&memory);
	return is_read;
}
