#include "process/binary.h"

#include "base/log.h"
#include "base/units.h"

#define MAX_LOADING_TIME (4 * NS_PER_SECOND) /* of our CPU's, for a file within the limits */
#define TIME_SHARE_DIVISOR 4
#define BURST (8 * NS_PER_SECOND)

void binary_unload_dwarf(struct binary *binary)
{
	dwarf_info_destroy(binary->dwarf);
	binary->dwarf = NULL;
	binary->has_tried_dwarf = false;
}

void binary_unload(struct binary *binary)
{
	binary_unload_dwarf(binary);
	unwind_table_deinit(&binary->table);
	symbols_deinit(&binary->symbols);
	free(binary->functions);
	elf_file_destroy(binary->mini_debug);
	elf_file_destroy(binary->debug);
	elf_file_destroy(binary->elf);
	binary->table = (struct unwind_table){0};
	binary->functions = NULL;
	binary->toolchain = NULL;
	binary->mini_debug = binary->debug = binary->elf = NULL;
	binary->has_names = binary->is_loaded = false;
}

struct binary *binary_set_get(struct binary_set *set, const struct mapped_file *file)
{
	struct binary *binary = map_get_or_new(&set->by_file, (uintptr_t)file, struct binary);

	binary->source = file;
	binary->set = set;
	return binary;
}

static void destroy_binary(struct binary *binary)
{
	binary_unload(binary);
	free(binary);
}

void binary_set_remove(struct binary_set *set, struct binary *binary)
{
	map_remove(&set->by_file, (uintptr_t)binary->source);
	destroy_binary(binary);
}

void binary_set_deinit(struct binary_set *set)
{
	map_destroy(&set->by_file, destroy_binary);
}

static bool is_limited(const struct binary *binary)
{
	return binary->set->limits.bytes && !binary->source->is_trusted;
}

/* The limited files together may take some seconds at once, and then a quarter of our time. */
static bool is_out_of_time(const struct binary *binary)
{
	return is_limited(binary) &&
	       binary->set->paid_until >= monotonic_now() + BURST * TIME_SHARE_DIVISOR;
}

static void begin_reading(struct binary *binary)
{
	binary->budget = NO_READ_LIMIT;
	if (is_limited(binary))
		binary->budget = (struct read_budget){binary->set->limits.bytes,
						      thread_cpu_time() + MAX_LOADING_TIME};
}

/* Returns whether it stayed within the limits. */
static bool end_reading(struct binary *binary)
{
	struct read_budget budget = binary->budget;

	if (is_limited(binary)) {
		u64 used = thread_cpu_time() - (budget.cpu_deadline - MAX_LOADING_TIME);

		binary->set->paid_until = max_u64(binary->set->paid_until, monotonic_now() - used) +
					  used * TIME_SHARE_DIVISOR;
	}
	binary->budget = NO_READ_LIMIT;
	return !budget.is_spent;
}

static struct debug_places debug_places_of(const struct binary *binary)
{
	return (struct debug_places){binary->set->search, binary->source};
}

static void load_names(struct binary *binary)
{
	binary->has_names = true;
	binary->elf = elf_file_create(mapped_file_open(binary->source), &binary->budget);
	if (!binary->elf)
		return;
	if (!has_dwarf(binary->elf))
		binary->debug = find_debug_file(binary->elf, debug_places_of(binary));
	if (!binary->debug)
		binary->mini_debug = unpack_mini_debug_info(binary->elf);
	symbols_add_file(&binary->symbols, binary->elf);
	symbols_add_file(&binary->symbols, binary->debug ?: binary->mini_debug);
	symbols_sort(&binary->symbols);
	name_plt_entries(&binary->symbols, binary->elf);
	if (binary->source->is_vdso)
		name_jump_targets(&binary->symbols, binary->elf);
	binary->toolchain = toolchain_of(binary->elf);
	if (binary->toolchain && binary->toolchain->open_table)
		binary->functions = binary->toolchain->open_table(binary->elf);
}

static void load(struct binary *binary, bool with_table)
{
	binary->last_used = binary->set->now;
	if ((with_table ? binary->is_loaded : binary->has_names) || binary->is_too_costly)
		return;
	binary->is_deferred = is_out_of_time(binary);
	if (binary->is_deferred)
		return;

	u64 start = monotonic_now();

	begin_reading(binary);
	binary->set->loads++;
	binary->is_loaded = with_table;
	if (!binary->has_names)
		load_names(binary);
	if (binary->elf && with_table)
		unwind_table_init(&binary->table, binary->elf, binary->toolchain, binary->functions,
				  &binary->symbols);
	binary->is_too_costly = !end_reading(binary);
	if (binary->is_too_costly)
		binary_unload(binary);
	log_debug("%s: %zu symbols and a table of %s in %s", binary->source->path,
		  binary->symbols.sorted.count,
		  format_size(binary->table.word_count * sizeof(u64)).text,
		  format_duration(monotonic_now() - start).text);
}

void binary_load_names(struct binary *binary)
{
	load(binary, false);
}

void binary_load(struct binary *binary)
{
	load(binary, true);
}

bool binary_address_of(const struct binary *binary, u64 offset, u64 size, u64 *address)
{
	return binary->elf && segments_address_of(&binary->elf->segments, offset, size, address);
}

static void load_dwarf(struct binary *binary, const struct elf_file *file)
{
	u64 start = monotonic_now();

	binary->is_dwarf_skipped |=
		(is_limited(binary) && binary->set->limits.skips_dwarf) || is_out_of_time(binary);
	if (binary->is_dwarf_skipped)
		return;
	begin_reading(binary);
	binary->budget.bytes = binary->set->limits.dwarf_bytes ?: UINT64_MAX;
	binary->set->loads++;
	binary->dwarf = dwarf_info_create(file, &binary->symbols, debug_places_of(binary),
					  binary->set->reads_variables);
	binary->is_dwarf_skipped = !end_reading(binary);
	if (binary->is_dwarf_skipped)
		binary_unload_dwarf(binary);
	log_debug("%s: DWARF %s in %s", binary->source->path, binary->dwarf ? "opened" : "refused",
		  format_duration(monotonic_now() - start).text);
}

struct dwarf_info *binary_dwarf(struct binary *binary)
{
	const struct elf_file *file = binary->debug ?: binary->elf;

	if (!binary->has_tried_dwarf && has_dwarf(file))
		load_dwarf(binary, file);
	binary->has_tried_dwarf = true;
	/* It is mapped, so a file that was overwritten would now describe some other program. */
	return binary->debug || mapped_file_is_intact(binary->source) ? binary->dwarf : NULL;
}

/* Each unit is read when first needed, so this too takes time and memory. */
static bool locate_in_dwarf(struct binary *binary, u64 address, struct source_frames *found)
{
	if (!binary_dwarf(binary))
		return false;
	begin_reading(binary);

	size_t units = dwarf_info_units_read(binary->dwarf);
	bool is_found = dwarf_info_locate(binary->dwarf, address, found);

	binary->set->loads += dwarf_info_units_read(binary->dwarf) - units;
	read_budget_take(&binary->budget, 0);
	if (end_reading(binary) && !is_out_of_time(binary))
		return is_found;
	binary_unload_dwarf(binary);
	binary->is_dwarf_skipped = true;
	return false;
}

void binary_locate(struct binary *binary, u64 address, struct source_frames *found,
		   u64 *function_start)
{
	found->is_demangled =
		binary->functions && binary->toolchain->locate(binary->functions, address, found);
	if (found->is_demangled)
		return;
	if (!locate_in_dwarf(binary, address, found)) {
		found->count = 1;
		found->frames[0] = (struct source_frame){0};
	}

	const struct address_range *function = vec_range_at(&binary->table.functions, address);
	const struct symbol *symbol = symbols_covering(&binary->symbols, address);

	*function_start = function ? function->start : address;
	if (!symbol && function) {
		/* A signal trampoline's unwind data begins one byte early. */
		*function_start +=
			unwind_table_rule(&binary->table, function->start) == RULE_SIGNAL &&
			!symbols_at(&binary->symbols, function->start);
		symbol = symbols_at(&binary->symbols, *function_start);
		if (symbol && symbol->size)
			symbol = NULL;
	}
	if (symbol)
		found->frames[found->count - 1].name = symbol->name;
}
