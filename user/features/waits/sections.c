/* What the summary says of time off the CPU. */
#include "analysis/function_views.h"
#include "analysis/lower_bounds.h"
#include "base/text.h"
#include "features/cpu/events.h"
#include "features/waits/waits.h"
#include "model/language.h"

#define NEARLY_ALL 0.99
#define SYSCALL_DISPATCHERS "x64_sys_call,do_syscall_64,invoke_syscall"

enum { OFF_CPU_NAME = FUNCTION_NAME, OFF_CPU_MODULE = FUNCTION_MODULE, OFF_CPU_TIMES };

static const struct column off_cpu_columns[] = {
	[OFF_CPU_NAME] = {"name", "FUNCTION", COLUMN_TEXT},
	[OFF_CPU_MODULE] = {"module", "MODULE", COLUMN_TEXT},
	[OFF_CPU_TIMES + WAIT_BLOCKED] = {"total_ns", "BLOCKED", COLUMN_TIME},
	[OFF_CPU_TIMES + WAIT_RUN_QUEUE] = {"runqueue_ns", "RUN QUEUE", COLUMN_DURATION},
	[OFF_CPU_TIMES + WAIT_THROTTLED] = {"throttled_ns", "THROTTLED", COLUMN_DURATION},
	{0},
};

/* For each function: the time that threads spent off the CPU with it on their stack. */
static void fill_off_cpu(const struct summary *summary, struct table *table)
{
	const struct results *results = summary->results;

	for (enum wait_kind kind = 0; kind < WAIT_KIND_LIMIT; kind++) {
		SCOPED(call_tree) tree;

		call_tree_init(&tree, &waits_of(results)->by_kind[kind], &results->catalog);
		vec_for_each(function, &tree.functions) {
			const char *key[] = {function->name, function->module};
			union cell *row = table_row_for(table, key, sizeof(key));

			row[OFF_CPU_NAME].text = function->name;
			row[OFF_CPU_MODULE].text = *function->module ? function->module : NULL;
			row[OFF_CPU_TIMES + kind].number = function->total.amount;
		}
	}
	table->whole = waits_of(results)->by_kind[WAIT_BLOCKED].total.amount;
	if (!waits_of(results)->by_kind[WAIT_THROTTLED].total.count)
		table->columns[OFF_CPU_TIMES + WAIT_THROTTLED].heading = NULL;
	table_sort(table, OFF_CPU_TIMES + WAIT_BLOCKED);
}

enum {
	WAITER_THREAD,
	WAITER_NAME,
	WAITER_MODULE,
	WAITER_CALL,
	WAITER_WAKER,
	WAITER_TIME,
	WAITER_COUNT
};

static const struct column waiter_columns[] = {
	[WAITER_THREAD] = {"thread", "THREAD", COLUMN_TEXT},
	[WAITER_NAME] = {"name", "FUNCTION", COLUMN_TEXT},
	[WAITER_MODULE] = {"module", NULL, COLUMN_TEXT},
	[WAITER_CALL] = {"call", "IN", COLUMN_TEXT},
	[WAITER_WAKER] = {"waker", "WOKEN BY", COLUMN_TEXT},
	[WAITER_TIME] = {"blocked_ns", "BLOCKED", COLUMN_TIME},
	[WAITER_COUNT] = {"wakeups", "WAKE-UPS", COLUMN_COUNT},
	{0},
};

/* What a kernel function shows of why the thread entered the kernel, or NULL. */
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

const char *blocking_call(const struct catalog *catalog, u32 stack)
{
	const char *call = NULL, *callee = NULL;

	for (; innermost_frame_of(catalog, stack)->flags & FRAME_KERNEL;
	     stack = catalog_stack(catalog, stack).caller) {
		const char *name = frame_name(catalog, innermost_frame_of(catalog, stack));

		call = entry_reason(name) ?: call;
		if (!call && is_listed(SYSCALL_DISPATCHERS, name))
			call = callee;
		callee = name;
	}
	return call;
}

/* All waits end in libc and the scheduler, so this names the innermost function outside them. */
static void describe_stack(const struct catalog *catalog, u32 stack, union cell *key)
{
	const struct frame *chosen = NULL;

	key[WAITER_CALL].text = blocking_call(catalog, stack);
	for (; stack; stack = catalog_stack(catalog, stack).caller) {
		const struct frame *frame = innermost_frame_of(catalog, stack);
		const char *name = frame_name(catalog, frame);

		if (frame->flags & FRAME_KERNEL) {
			chosen = chosen || strstr(name, "schedule") ? chosen : frame;
			continue;
		}
		chosen = innermost_frame_of(catalog, interpreted_caller(catalog, stack));
		if (!is_in_c_library(catalog, frame))
			break;
	}
	chosen = chosen ?: catalog_frame(catalog, 0);
	key[WAITER_NAME].text = frame_name(catalog, chosen);
	key[WAITER_MODULE].text = frame_module_name(catalog, chosen);
}

static void add_waiter(const struct results *results, struct table *table,
		       const struct profile_entry *entry, const char *waker)
{
	const struct catalog *catalog = &results->catalog;
	union cell key[WAITER_TIME] = {0};

	key[WAITER_THREAD].text =
		catalog_string_or_null(catalog, results->tasks.threads.items[entry->thread].name);
	key[WAITER_WAKER].text = waker;
	describe_stack(catalog, entry->stack, key);

	union cell *row = table_row_for(table, key, sizeof(key));

	memcpy(row, key, sizeof(key));
	cell_add(&row[WAITER_TIME], entry->weight.amount);
	cell_add(&row[WAITER_COUNT], entry->weight.count);
}

/* For each place where threads block: in which system call, and who woke them. */
static void fill_waiters(const struct summary *summary, struct table *table)
{
	const struct results *results = summary->results;

	vec_for_each(entry, &waits_of(results)->woken.entries)
		add_waiter(results, table, entry,
			   catalog_string_or_null(&results->catalog, entry->labels));
	map_for_each(slot, &waits_of(results)->threads) {
		const struct blocked_thread *open = map_slot_pointer(slot);
		struct profile_entry entry = {slot->key, 0, open->stack, {0, open->ns}};

		if (open->ns)
			add_waiter(results, table, &entry, "[not woken]");
	}
	table->whole = waits_of(results)->by_kind[WAIT_BLOCKED].total.amount;
	table_sort(table, WAITER_TIME);
}

/* The kernel's part of a wait is much the same for all, and would fill the few rows. */
static void thin_off_cpu(const struct summary *summary, struct table *table, size_t room)
{
	const struct results *results = summary->results;
	SCOPED(call_tree) tree;

	table_drop_rows(table, OFF_CPU_MODULE, "[kernel]");
	call_tree_init(&tree, &waits_of(results)->by_kind[WAIT_BLOCKED], &results->catalog);
	drop_common_callers(table, &tree, room);
}

static bool is_estimated(const struct results *results)
{
	return waits_of(results)->largest_scaled || has_idle_intervals(results);
}

static const struct section sections[] = {
	{"blocks", "Where threads block", waiter_columns, fill_waiters, 10, .sums_stacks = true,
	 .is_estimated = is_estimated},
	{"off_cpu", "Functions by time blocked in and below them", off_cpu_columns, fill_off_cpu,
	 10, .sums_stacks = true, .is_estimated = is_estimated, .thin = thin_off_cpu},
	{0},
};

/* By self time, every wait is the scheduler's. */
static bool replaces_functions(const struct results *results)
{
	return results_weight(results) == &waits_weights[WEIGHT_OFF_CPU];
}

static const struct column task_columns[] = {
	[WAIT_BLOCKED] = {"blocked_ns", "BLOCKED", COLUMN_DURATION},
	[WAIT_RUN_QUEUE] = {"runqueue_ns", "RUN QUEUE", COLUMN_DURATION},
	[WAIT_THROTTLED] = {"throttled_ns", "THROTTLED", COLUMN_DURATION},
	{0},
};

static void add_to_tasks(const struct results *results, struct task_visitor *tasks)
{
	for (enum wait_kind kind = 0; kind < WAIT_KIND_LIMIT; kind++)
		add_task_profile(tasks, kind, &waits_of(results)->by_kind[kind]);
}

static void finish_task_columns(const struct results *results, struct table *table, size_t first)
{
	for (enum wait_kind kind = 0;
	     !run_has(&results->run, &waits_feature) && kind < WAIT_KIND_LIMIT; kind++)
		table_forget_column(table, first + kind);
	if (!waits_of(results)->by_kind[WAIT_THROTTLED].total.count)
		table->columns[first + WAIT_THROTTLED].heading = NULL;
}

static void list_facts(const struct results *results, struct feature_facts *facts)
{
	for (enum wait_kind kind = 0; kind < WAIT_KIND_LIMIT; kind++)
		ADD_FACTS(&facts->totals, known_field(task_columns[kind].key,
						      waits_of(results)->by_kind[kind].total.amount,
						      run_has(&results->run, &waits_feature)));
	if (run_has(&results->run, &waits_feature))
		add_stack_ends_fact(&facts->totals, "incomplete_waits_ns",
				    waits_of(results)->stack_ends);
}

static void describe_totals(struct buffer *out, const struct results *results)
{
	const struct profile *waits = waits_of(results)->by_kind;

	buffer_format(out, "Off the CPU, over all threads: %s blocked, %s in the run queue",
		      format_total_time(waits[WAIT_BLOCKED].total.amount).text,
		      format_total_time(waits[WAIT_RUN_QUEUE].total.amount).text);
	if (waits[WAIT_THROTTLED].total.count)
		buffer_format(out, ", %s throttled",
			      format_duration(waits[WAIT_THROTTLED].total.amount).text);
	if (!run_has(&results->run, &cpu_feature) && run_duration(&results->run))
		buffer_format(out, ", in %s", format_duration(run_duration(&results->run)).text);
	buffer_text(out, "\n");
}

static void list_remarks(const struct results *results, struct remarks *remarks)
{
	const struct waits *waits = waits_of(results);
	u64 waited = waits_total(waits);
	struct caption complete = format_share(waits->stack_ends[STACK_COMPLETE], waited);
	struct caption threshold = format_duration(waits->largest_scaled);

	describe_totals(&remarks->totals, results);
	buffer_format(&remarks->progress, "%s off the CPU", format_duration(waited).text);
	if (waited) {
		buffer_format(&remarks->stacks,
			      "Stacks off the CPU: complete for %s of that time\n", complete.text);
		add_stack_ends_remarks(&remarks->stacks, waits->stack_ends, format_duration);
		add_remark(&remarks->page_figures, "off the CPU\t", format_duration(waited).text);
		buffer_format(&remarks->page_notes,
			      "%s of the time off the CPU has a complete stack.\n", complete.text);
	}
	if ((double)waits->stack_ends[STACK_COMPLETE] < NEARLY_ALL * (double)waited)
		buffer_text(&remarks->page_stack_warnings,
			    "Some of the time off the CPU has incomplete stacks.\n");
	if (!waits->largest_scaled)
		return;
	buffer_format(&remarks->sampling,
		      "Note: under load, waits shorter than %s were sampled, so their times are "
		      "estimates\n",
		      threshold.text);
	buffer_format(
		&remarks->page_notes,
		"Under load, waits shorter than %s were sampled, so their times are estimates.\n",
		threshold.text);
	buffer_text(&remarks->brief_sampling,
		    "Note: under load, short waits were sampled, so their times are estimates\n");
}

/* Whether they matter goes by their time. */
static u64 count_broken_stacks(const struct results *results)
{
	const struct waits *waits = waits_of(results);

	return count_without_callers(waits->stack_ends, false) ? waits->without_callers : 0;
}

const struct summarizer waits_summarizer = {
	.sections = sections,
	.replaces_functions = replaces_functions,
	.list_facts = list_facts,
	.list_remarks = list_remarks,
	.stacks_without_callers = count_broken_stacks,
	.task_columns = task_columns,
	.sum_tasks = add_to_tasks,
	.finish_task_columns = finish_task_columns,
	.option = "--off-cpu",
};
