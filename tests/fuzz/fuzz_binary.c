/*
 * Everything that we read from a target's file: ELF, unwind data, instructions, Go's table, DWARF,
 * and what the planner makes of them.
 */
#include <sys/mman.h>

#include "base/io.h"
#include "binary/cfi_step.h"
#include "binary/demangle.h"
#include "binary/go_types.h"
#include "model/details.h"
#include "planner/call_plan.h"
#include "planner/mark_plan.h"
#include "planner/near_names.h"
#include "planner/return_safety.h"
#include "runtime/coroutine_runtime.h"
#include "runtime/file_sources.h"
#include "runtime/heap_source.h"

#define PROBES 24
#define MAX_PLANNED 64
#define EDIT_SIZE 16
#define BYTES_PER_EDIT 4096

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);
size_t LLVMFuzzerCustomMutator(u8 *data, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerMutate(u8 *data, size_t size, size_t max_size);

/*
 * A file is full of offsets, so after an insertion most of it would go unread. Three times in four
 * it is edited in place, and a large one in many places, since few of its bytes matter.
 */
size_t LLVMFuzzerCustomMutator(u8 *data, size_t size, size_t max_size, unsigned seed)
{
	if (size < EDIT_SIZE || rand_r(&seed) % 4 == 0)
		return LLVMFuzzerMutate(data, size, max_size);
	for (size_t edits = 1 + rand_r(&seed) % (1 + size / BYTES_PER_EDIT); edits; edits--)
		LLVMFuzzerMutate(data + rand_r(&seed) % (size - EDIT_SIZE + 1), EDIT_SIZE,
				 EDIT_SIZE);
	return size;
}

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

/* Planning for every function of a real program would take seconds for each input. */
static void thin_out(match_list *matches)
{
	size_t stride = 1 + matches->count / MAX_PLANNED, kept = 0;

	for (size_t i = 0; i < matches->count; i++)
		if (i % stride)
			free(matches->items[i].name);
		else
			matches->items[kept++] = matches->items[i];
	matches->count = kept;
}

static void plan_everything(struct binary *binary)
{
	pattern_list all = {(const char *[]){"*"}, 1}, none = {0};
	struct near_names near = {"mian"};
	match_list matches = {0};
	struct plan plan = {0};

	match_functions(binary, &all, &none, &(bool){false}, &matches);
	thin_out(&matches);
	plan_calls(&plan, binary, &matches, COUNTER_STATEMENT);
	plan_triggers(&plan, binary, &matches, SITE_STARTS);
	plan_zones(&plan, binary);
	plan_coroutines(&plan, binary);
	for (int is_exact = 0; is_exact <= 1; is_exact++) {
		plan_heap(&(struct heap_planning){{&plan, binary}, is_exact, is_exact});
		plan_heap_samplers(&(struct heap_planning){{&plan, binary}, is_exact});
	}
	if (binary->go)
		free(go_type_name(binary->elf, binary->go, go_table_types(binary->go)));
	plan_detours(&plan, binary);
	plan_finish(&plan);
	near_names_search(&near, binary);
	free(near_names_take(&near));
	plan_deinit(&plan);
	match_list_deinit(&matches);
}

/* Finds it as a target's file is found, under the one name that makes the planner look closer. */
static const struct mapped_file *as_mapped_file(struct file_registry *files, const u8 *data,
						size_t size)
{
	auto_close int fd = memfd_create("fuzzed", 0);
	void *page = mmap(NULL, getpagesize(), PROT_READ, MAP_PRIVATE, fd, 0);
	struct stat status;

	if (page == MAP_FAILED || !write_all(fd, data, size) || fstat(fd, &status))
		abort();

	struct code_mapping mapping = {.start = (uintptr_t)page,
				       .end = (uintptr_t)page + getpagesize(),
				       .inode = status.st_ino,
				       .path = "/_asyncio.cpython-311.so"};
	const struct mapped_file *file = file_registry_find(files, getpid(), &mapping, UINT64_MAX);

	munmap(page, getpagesize());
	if (!mapped_file_is_intact(file))
		abort();
	return file;
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	const struct debug_search search = {0};
	struct binary_set binaries = {.search = &search, .reads_variables = true};
	struct file_registry files = {0};
	struct binary *binary = binary_set_get(&binaries, as_mapped_file(&files, data, size));
	const range_list *functions = &binary->table.functions;
	struct file_sources sources = {0};

	binary_load(binary);
	if (binary->elf)
		file_sources_init(&sources, binary->elf);
	file_sources_deinit(&sources);
	for (size_t i = 0; i < functions->count; i += 1 + functions->count / PROBES) {
		probe(binary, functions->items[i].start);
		probe(binary, functions->items[i].start / 2 + functions->items[i].end / 2);
	}
	if (binary->elf)
		plan_everything(binary);
	binary_set_deinit(&binaries);
	file_registry_deinit(&files);
	return 0;
}
