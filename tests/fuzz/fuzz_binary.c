/*
 * Everything that we read from a target's file: ELF, unwind data, instructions, Go's table, DWARF.
 */
#include <sys/mman.h>

#include "base/io.h"
#include "binary/cfi_step.h"
#include "binary/demangle.h"
#include "process/binary.h"
#include "runtime/file_labels.h"

#define PROBES 24

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

static bool read_anything(void *context, u64 address, u64 *value)
{
	*value = address * 31;
	return address % 5;
}

static void probe(struct binary *binary, u64 address)
{
	auto_buffer struct buffer name = {0};
	struct register_set registers = {.known = UINT32_MAX};
	struct source_frames found;
	struct cfi_row row;
	u64 start;

	unwind_table_rule(&binary->table, address);
	if (unwind_table_row(&binary->table, address, &row))
		cfi_step(&row, &registers, (struct memory_reader){read_anything});
	binary_locate(binary, address, &found, &start);
	for (size_t i = 0; i < found.count; i++)
		demangle(found.frames[i].name ?: found.frames[i].file ?: "", &name);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	auto_close int fd = memfd_create("fuzzed", 0);
	auto_free char *path = xasprintf("/proc/self/fd/%d", fd);
	const struct debug_search search = {0};
	struct binary_set binaries = {.search = &search};
	struct file_registry files = {0};
	struct stat status;

	if (!write_all(fd, data, size) || fstat(fd, &status))
		abort();

	struct code_mapping mapping = {.inode = status.st_ino, .path = path};
	struct binary *binary = binary_set_get(
		&binaries, file_registry_find(&files, getpid(), &mapping, UINT64_MAX));
	const range_list *functions = &binary->table.functions;
	struct file_labels labels = {0};

	binary_load(binary);
	if (binary->elf)
		file_labels_init(&labels, binary->elf);
	file_labels_deinit(&labels);
	for (size_t i = 0; i < functions->count; i += 1 + functions->count / PROBES) {
		probe(binary, functions->items[i].start);
		probe(binary, functions->items[i].start / 2 + functions->items[i].end / 2);
	}
	binary_set_deinit(&binaries);
	file_registry_deinit(&files);
	return 0;
}
