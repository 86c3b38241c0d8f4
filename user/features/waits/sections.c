#include "features/waits/sections.h"

#include "base/text.h"
#include "model/language.h"

enum { OFF_CPU_NAME = FUNCTION_NAME, OFF_CPU_MODULE = FUNCTION_MODULE, OFF_CPU_TIMES };

const struct column off_cpu_columns[] = {
	[OFF_CPU_NAME] = {"name", "FUNCTION", COLUMN_TEXT},
	[OFF_CPU_MODULE] = {"module", "MODULE", COLUMN_TEXT},
	[OFF_CPU_TIMES + WAIT_BLOCKED] = {"total_ns", "BLOCKED", COLUMN_TIME},
	[OFF_CPU_TIMES + WAIT_RUN_QUEUE] = {"runqueue_ns", "RUN QUEUE", COLUMN_DURATION},
	[OFF_CPU_TIMES + WAIT_THROTTLED] = {"throttled_ns", "THROTTLED", COLUMN_DURATION},
	{0},
};

void fill_off_cpu(const struct summary *summary, struct table *table)
{
	const struct results *results = summary->results;
	struct interner rows = {0};

	for (enum wait_kind kind = 0; kind < WAIT_KIND_LIMIT; kind++) {
		struct call_tree tree;

		call_tree_init(&tree, &results->waits.by_kind[kind], &results->catalog);
		vec_for_each(function, &tree.functions) {
			const char *key[] = {function->name, function->module};
			union cell *row = table_row_for(table, &rows, key, sizeof(key));

			row[OFF_CPU_NAME].text = function->name;
			row[OFF_CPU_MODULE].text = *function->module ? function->module : NULL;
			row[OFF_CPU_TIMES + kind].number = function->total.amount;
		}
		call_tree_deinit(&tree);
	}
	interner_deinit(&rows);
	table->whole = results->waits.by_kind[WAIT_BLOCKED].total.amount;
	if (!results->waits.by_kind[WAIT_THROTTLED].total.count)
		table->columns[OFF_CPU_TIMES + WAIT_THROTTLED].heading = NULL;
	table_sort(table, OFF_CPU_TIMES + WAIT_BLOCKED);
}

enum { BLOCK_THREAD, BLOCK_NAME, BLOCK_MODULE, BLOCK_CALL, BLOCK_WAKER, BLOCK_TIME, BLOCK_COUNT };

const struct column block_columns[] = {
	[BLOCK_THREAD] = {"thread", "THREAD", COLUMN_TEXT},
	[BLOCK_NAME] = {"name", "FUNCTION", COLUMN_TEXT},
	[BLOCK_MODULE] = {"module", NULL, COLUMN_TEXT},
	[BLOCK_CALL] = {"call", "IN", COLUMN_TEXT},
	[BLOCK_WAKER] = {"waker", "WOKEN BY", COLUMN_TEXT},
	[BLOCK_TIME] = {"blocked_ns", "BLOCKED", COLUMN_TIME},
	[BLOCK_COUNT] = {"wakeups", "WAKE-UPS", COLUMN_COUNT},
	{0},
};

bool is_c_library(const char *module)
{
	return starts_with(module, "libc.so") || starts_with(module, "libc-") ||
	       starts_with(module, "libpthread") || starts_with(module, "ld-musl");
}

u32 blocking_caller(const struct catalog *catalog, u32 stack)
{
	for (; catalog_stack(catalog, stack).caller; stack = catalog_stack(catalog, stack).caller) {
		const struct frame *frame = innermost_frame_of(catalog, stack);

		if (!(frame->flags & FRAME_KERNEL) &&
		    !is_c_library(frame_module_name(catalog, frame) ?: ""))
			break;
	}
	return interpreted_caller(catalog, stack);
}

/* What a kernel function tells of why the thread entered the kernel, or NULL. */
static const char *entry_reason(const char *function)
{
	/* The first of these is often not on the stack, as it only jumps to another. */
	static const char *const system_calls[] = {"__x64_sys_", "__arm64_sys_", "__se_sys_",
						   "__do_sys_",	 "__sys_",	 "ksys_"};

	for (size_t i = 0; i < ARRAY_SIZE(system_calls); i++)
		if (starts_with(function, system_calls[i]))
			return function + strlen(system_calls[i]);
	if (is_listed("exc_page_fault,do_mem_abort", function))
		return "[page fault]";
	return !strcmp(function, "do_signal_stop") ? "[stopped]" : NULL;
}

static bool is_dispatcher(const char *function)
{
	return is_listed("x64_sys_call,do_syscall_64,invoke_syscall", function);
}

static bool is_scheduler(const char *function)
{
	return strstr(function, "schedule");
}

/*
 * The function is the innermost one of the program's own, as every wait ends in the C library and
 * the scheduler. A kernel thread has only the kernel's.
 */
static void describe_stack(const struct catalog *catalog, u32 stack, union cell *key)
{
	const struct frame *chosen = NULL;
	const char *callee = NULL;

	for (; stack; stack = catalog_stack(catalog, stack).caller) {
		const struct frame *frame =
			catalog_frame(catalog, catalog_stack(catalog, stack).frame);
		const char *name = frame_name(catalog, frame);

		if (frame->flags & FRAME_KERNEL) {
			key[BLOCK_CALL].text = entry_reason(name) ?: key[BLOCK_CALL].text;
			if (!key[BLOCK_CALL].text && is_dispatcher(name))
				key[BLOCK_CALL].text = callee;
			callee = name;
			chosen = chosen || is_scheduler(name) ? chosen : frame;
			continue;
		}
		chosen = innermost_frame_of(catalog, interpreted_caller(catalog, stack));
		if (!is_c_library(frame_module_name(catalog, frame) ?: ""))
			break;
	}
	chosen = chosen ?: catalog_frame(catalog, 0);
	key[BLOCK_NAME].text = frame_name(catalog, chosen);
	key[BLOCK_MODULE].text =
		catalog_string_or_null(catalog, catalog_module(catalog, chosen->module)->name);
}

static void add_block(const struct results *results, struct table *table, struct interner *rows,
		      const struct profile_entry *entry, const char *waker)
{
	const struct catalog *catalog = &results->catalog;
	union cell key[BLOCK_TIME] = {0};

	key[BLOCK_THREAD].text =
		catalog_string_or_null(catalog, results->tasks.threads.items[entry->thread].name);
	key[BLOCK_WAKER].text = waker;
	describe_stack(catalog, entry->stack, key);

	union cell *row = table_row_for(table, rows, key, sizeof(key));

	memcpy(row, key, sizeof(key));
	cell_add(&row[BLOCK_TIME], entry->weight.amount);
	cell_add(&row[BLOCK_COUNT], entry->weight.count);
}

void fill_blocks(const struct summary *summary, struct table *table)
{
	const struct results *results = summary->results;
	struct interner rows = {0};

	vec_for_each(entry, &results->waits.woken.entries)
		add_block(results, table, &rows, entry,
			  catalog_string_or_null(&results->catalog, entry->labels));
	vec_for_each(block, &results->waits.open)
		if (block->ns)
			add_block(results, table, &rows,
				  &(struct profile_entry){
					  block->thread, 0, block->stack, {0, block->ns}},
				  "[not woken]");
	interner_deinit(&rows);
	table->whole = results->waits.by_kind[WAIT_BLOCKED].total.amount;
	table_sort(table, BLOCK_TIME);
}
