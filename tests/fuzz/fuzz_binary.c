/*
 * Everything that we read from a target's file, in four jobs. FUZZ_JOB picks one of them, and
 * FUZZ_FILE_NAME is the name under which the file seems to be mapped.
 */
#include <sys/mman.h>

#include "base/io.h"
#include "binary/cfi_step.h"
#include "binary/demangle.h"
#include "binary/pinned_futures.h"
#include "collect/probes/plan_type.h"
#include "features/calls/events.h"
#include "features/calls/plan.h"
#include "features/coroutines/hooks.h"
#include "features/heap/hooks.h"
#include "features/zones/zones.h"
#include "file_mutator.h"
#include "fuzz_target.h"
#include "model/details.h"
#include "planner/near_names.h"
#include "planner/probe_safety.h"
#include "process/thread_reader.h"
#include "runtimes/go/pclntab.h"

#define MAX_PROBED 24
#define MAX_PLANNED 8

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

	tell_reach(unwind_table_rule(&binary->table, address) != RULE_NONE, "rules");
	if (unwind_table_row(&binary->table, address, &row))
		cfi_step(&row, &registers, (struct memory_reader){read_anything});
	binary_locate(binary, address, &found, &start);
	if (binary->elf) {
		unwind_table_inferred_rule(&binary->table, binary->elf, address);
		find_saved_registers(binary->elf, start, address, (i32[REGISTER_COUNT]){0});
		follows_call(binary->elf, address);
	}
	for (size_t i = 0; i < found.count; i++)
		demangle(found.frames[i].name ?: found.frames[i].file ?: "", &name);
	tell_reach(found.frames->name, "names");
	tell_reach(found.frames->line, "lines");
	tell_reach(found.count > 1, "inlined calls");
	if (go_table_of(binary))
		go_table_unwrap(go_table_of(binary), address);
}

/* What sampling reads: unwind data, symbols, DWARF, Go's table, and where the labels are. */
static void read_frames(struct binary *binary)
{
	const range_list *functions = &binary->table.functions;
	struct detections detections;

	for (size_t i = 0; i < functions->count; i += 1 + functions->count / MAX_PROBED) {
		probe(binary, functions->items[i].start);
		probe(binary, functions->items[i].start / 2 + functions->items[i].end / 2);
	}
	tell_reach(binary->table.eh_frame.functions.count, ".eh_frame");
	tell_reach(binary->table.debug_frame.functions.count, ".debug_frame");
	tell_reach(binary->mini_debug, ".gnu_debugdata");
	detections_init(&detections, binary->elf);
	tell_reach(detections.list.items->layout.size, "labels");
	detections_deinit(&detections);

	auto_free char *type = go_table_of(binary)
				       ? go_type_name(go_table_of(binary), binary->functions->types)
				       : NULL;

	tell_reach(type, "types");
}

/* Tells of the sites that are left, and frees the plan. */
static void finish(struct plan *plan, const char *what)
{
	plan_finish(plan);
	tell_reach(plan->sites.count, what);
	vec_for_each(site, &plan->sites)
		tell_reach(site->owner, site->target->name);
	map_for_each(slot, &plan->locations)
		tell_reach(true, plan_location(plan, slot->key)->name);
	vec_for_each(target, &plan->targets)
		tell_reach((*target)->signature.parameters.count &&
				   (*target)->signature.parameters.items->name,
			   "parameters");
	plan_deinit(plan);
	*plan = (struct plan){0};
}

static void thin_out(match_list *matches)
{
	size_t stride = 1 + matches->count / MAX_PLANNED, kept = 0;

	for (size_t i = 0; i < matches->count; i++)
		if (i % stride)
			free((char *)matches->items[i].name);
		else
			matches->items[kept++] = matches->items[i];
	matches->count = kept;
}

/* What is planned for functions that the user names, and for zones. */
static void plan_functions(struct binary *binary)
{
	pattern_list all = {(const char *[]){"*"}, 1}, none = {0};
	struct near_names near = {"mian"};
	match_list matches = {0};
	struct plan plan = {0};

	match_functions(binary, &all, &none, &(struct pattern_state){0}, &matches);
	thin_out(&matches);
	plan_calls(&plan, binary, &matches, COUNTER_STATEMENT);
	plan_triggers(&plan, binary, &matches, SITE_STARTS);
	plan_nonlocal_exits(&plan, binary);
	finish(&plan, "calls");
	zone_plan.plan(
		&(struct file_planning){.plan = &plan, binary, .totals = &(struct plan_totals){0}},
		NULL);
	finish(&plan, "zones");
	near_names_search(&near, binary);
	free(near_names_take(&near));
	match_list_deinit(&matches);
}

/* What is planned for runtimes of coroutines, and for allocators. */
static void plan_hooks(struct binary *binary)
{
	struct plan plan = {0};

	plan_coroutines(&plan, binary);
	vec_for_each(site, &plan.sites)
		tell_reach(!site->target->refusal,
			   ((const struct coroutine_hooks *)site->owner)->name);
	finish(&plan, "coroutines");
	for (int is_exact = 0; is_exact <= 1; is_exact++)
		plan_heap(&(struct heap_planning){
			{&plan, binary}, PROBE_ALLOCATORS, is_exact, is_exact});
	finish(&plan, "heap");
	plan_heap(&(struct heap_planning){{&plan, binary}, PROBE_SAMPLERS});
	finish(&plan, "sampled heap");
	plan_heap(&(struct heap_planning){{&plan, binary}, PROBE_BYPASS, true});
	finish(&plan, "bypassed heap");
}

/* The layouts of Rust's futures. A walk trusts each step to lead to another, or to none. */
static void lay_out_futures(struct binary *binary)
{
	static const struct leaf_rule leaves[] = {{"futures::Sleep", .telling_offset = 8}, {NULL}};
	const struct future_rules rules = {leaves, ARRAY_SIZE(leaves), (const char *[]){NULL}};
	SCOPED(future_layouts) layouts = {&rules, {"Cell<"}};
	struct dwarf_info *dwarf = binary_dwarf(binary);
	char *names[MAX_INLINE_DEPTH];

	for (size_t i = 0; i < min_u64(binary->table.functions.count, MAX_PROBED); i++) {
		struct address_range code = binary->table.functions.items[i];

		tell_reach(layout_of_polled(&layouts, dwarf, code.start, 16), "polled");
		tell_reach(layout_of_instance(&layouts, dwarf, code.start, "futures"), "instance");
		for (u64 part = 0; part < 4; part++) {
			u64 at = code.start + (code.end - code.start) / 4 * part;

			tell_reach(
				find_pinned_future(&layouts, dwarf, at, "block_on<", part % 2).base,
				"pinned");
			for (size_t count = rust_async_names_at(&layouts.scopes, dwarf, at, names);
			     count--; free(names[count]))
				tell_reach(names[count], "running");
		}
	}
	map_for_each_pointer(const struct source_frame, await, &layouts.awaits)
		tell_reach(await->line, await->name);
	vec_for_each(step, &layouts.steps) {
		if (step->target >= layouts.steps.count || step->next >= layouts.steps.count ||
		    step->size > sizeof(u64))
			abort();
		tell_reach(step->op == FUTURE_UNLESS, "select");
		tell_reach(step->op == FUTURE_SLICE, "slice");
		tell_reach(step->op == FUTURE_DYN, "dyn");
	}
}

/* Finds it as a target's file is found. */
static const struct mapped_file *as_mapped_file(struct file_registry *files, const u8 *data,
						size_t size)
{
	auto_close int fd = memfd_create("fuzzed", 0);
	void *page = mmap(NULL, getpagesize(), PROT_READ, MAP_PRIVATE, fd, 0);
	auto_free char *path = xasprintf("/%s", getenv("FUZZ_FILE_NAME") ?: "fuzzed");
	struct stat status;

	if (page == MAP_FAILED || !write_all(fd, data, size) || fstat(fd, &status))
		abort();

	struct code_mapping mapping = {.start = (uintptr_t)page,
				       .end = (uintptr_t)page + getpagesize(),
				       .inode = status.st_ino,
				       .path = path};
	const struct mapped_file *file = file_registry_find(files, getpid(), &mapping, UINT64_MAX);

	munmap(page, getpagesize());
	if (!mapped_file_is_intact(file))
		abort();
	return file;
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	static const struct {
		const char *name;
		void (*run)(struct binary *binary);
	} jobs[] = {{"frames", read_frames},
		    {"calls", plan_functions},
		    {"hooks", plan_hooks},
		    {"futures", lay_out_futures}};
	const char *wanted = getenv("FUZZ_JOB");
	const struct debug_search search = {0};
	struct binary_set binaries = {.search = &search, .reads_variables = true};
	struct file_registry files = {0};
	struct binary *binary = binary_set_get(&binaries, as_mapped_file(&files, data, size));

	remember_if_seed(data, size);
	binary_load(binary);
	for (size_t i = 0; binary->elf && i < ARRAY_SIZE(jobs); i++)
		if (!wanted || !strcmp(wanted, jobs[i].name))
			jobs[i].run(binary);
	binary_set_deinit(&binaries);
	file_registry_deinit(&files);
	return 0;
}
