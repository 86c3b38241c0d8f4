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

static void plan_everything(struct binary *binary)
{
	pattern_list all = {(const char *[]){"*"}, 1}, none = {0};
	struct near_names near = {"mian"};
	match_list matches = {0};
	struct plan plan = {0};

	match_functions(binary, &all, &none, &(bool){false}, &matches);
	plan_calls(&plan, binary, &matches, COUNTER_STATEMENT, !may_switch_stacks(binary));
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

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	auto_close int fd = memfd_create("fuzzed", 0);
	auto_free char *path = xasprintf("/proc/self/fd/%d", fd);
	const struct debug_search search = {0};
	struct binary_set binaries = {.search = &search, .reads_variables = true};
	struct file_registry files = {0};
	struct stat status;

	if (!write_all(fd, data, size) || fstat(fd, &status))
		abort();

	struct code_mapping mapping = {.inode = status.st_ino, .path = path};
	struct binary *binary = binary_set_get(
		&binaries, file_registry_find(&files, getpid(), &mapping, UINT64_MAX));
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
