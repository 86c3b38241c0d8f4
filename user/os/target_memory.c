#include "os/target_memory.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/units.h"

void target_memory_init(struct target_memory *memory, u32 tid)
{
	memory->contents = open(format_caption("/proc/%u/mem", tid).text, O_RDONLY | O_CLOEXEC);
	memory->page_map = open(format_caption("/proc/%u/pagemap", tid).text, O_RDONLY | O_CLOEXEC);
}

void target_memory_deinit(struct target_memory *memory)
{
	cleanup_fd(&memory->contents);
	cleanup_fd(&memory->page_map);
}

bool target_memory_is_gone(const struct target_memory *memory)
{
	u64 entry;

	return !read_all_at(memory->page_map, &entry, sizeof(entry), 0);
}

bool target_memory_read(const struct target_memory *memory, void *to, size_t size, u64 address)
{
	u64 page_size = getpagesize(), entry;

	if (address > INT64_MAX)
		return false;
	for (u64 page = address / page_size; page * page_size < address + size; page++)
		if (!read_all_at(memory->page_map, &entry, sizeof(entry), page * sizeof(entry)) ||
		    !(entry & PAGE_IS_PRESENT))
			return false;
	return read_all_at(memory->contents, to, size, address);
}
