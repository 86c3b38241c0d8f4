#include "analysis/summary.h"

static const struct column function_columns[] = {
	[FUNCTION_NAME] = {"name", "FUNCTION", COLUMN_TEXT},
	[FUNCTION_MODULE] = {"module", "MODULE", COLUMN_TEXT},
	[FUNCTION_SELF] = {"self_ns", "SELF", COLUMN_TIME},
	[FUNCTION_TOTAL] = {"total_ns", "TOTAL", COLUMN_TIME},
	{0},
};

static void fill_functions(const struct summary *summary, struct table *table)
{
	vec_for_each(function, &summary->tree.functions) {
		union cell *row = table_add_row(table);

		row[FUNCTION_NAME].text = function->name;
		row[FUNCTION_MODULE].text = *function->module ? function->module : NULL;
		row[FUNCTION_SELF].number = function->self.amount;
		row[FUNCTION_TOTAL].number = function->total.amount;
	}
	table_sort(table, FUNCTION_SELF);
}

static const struct column path_columns[] = {
	[PATH_STACK] = {"stack", "PATH", COLUMN_STACK},
	[PATH_TIME] = {"cpu_ns", "CPU", COLUMN_TIME},
	[PATH_SAMPLES] = {"samples", NULL, COLUMN_COUNT},
	{0},
};

static void fill_paths(const struct summary *summary, struct table *table)
{
	vec_for_each(node, &summary->tree.nodes) {
		if (!node->self.count)
			continue;

		union cell *row = table_add_row(table);

		row[PATH_STACK].number = node - summary->tree.nodes.items;
		row[PATH_TIME].number = node->self.amount;
		row[PATH_SAMPLES].number = node->self.count;
	}
	table_sort(table, PATH_TIME);
}

enum { PROCESS_PID, PROCESS_NAME, PROCESS_CONTAINER, PROCESS_TIME };

static const struct column process_columns[] = {
	[PROCESS_PID] = {"pid", "PID", COLUMN_ID},
	[PROCESS_NAME] = {"comm", "PROCESS", COLUMN_TEXT},
	[PROCESS_CONTAINER] = {"container", NULL, COLUMN_TEXT},
	[PROCESS_TIME] = {"cpu_ns", "CPU", COLUMN_TIME},
	{0},
};

/* A process that changed its name has one row, under the last. */
static void fill_processes(const struct summary *summary, struct table *table)
{
	const struct results *results = summary->results;
	auto_free u64 *times = xcalloc(results->tasks.processes.count, sizeof(u64));
	struct interner identities = {0};

	vec_for_each(entry, &results->cpu.entries) {
		u64 *time = &times[results->tasks.threads.items[entry->thread].process];

		*time = add_saturating(*time, entry->weight.amount);
	}
	for (size_t i = 0; i < results->tasks.processes.count; i++) {
		const struct task_process *process = &results->tasks.processes.items[i];
		const u64 identity[] = {process->pid, process->start_time};

		if (!times[i] || !process->pid)
			continue;

		u32 index = interner_add(&identities, identity, sizeof(identity));
		union cell *row =
			index < table_rows(table) ? table_row(table, index) : table_add_row(table);

		row[PROCESS_PID].number = process->pid;
		row[PROCESS_TIME].number = add_saturating(row[PROCESS_TIME].number, times[i]);
		if (process->name)
			row[PROCESS_NAME].text = catalog_string(&results->catalog, process->name);
	}
	interner_deinit(&identities);
	table_sort(table, PROCESS_TIME);
}

const struct section summary_sections[] = {
	{"functions", "Functions by self time", function_columns, fill_functions, 15, false},
	{"paths", "Hottest call paths", path_columns, fill_paths, 5, true},
	{"processes", "Processes", process_columns, fill_processes, 10, false},
	{0},
};

const struct section *find_section(const char *name)
{
	for (const struct section *section = summary_sections; section->name; section++)
		if (!strcmp(section->name, name))
			return section;
	return NULL;
}

void summary_init(struct summary *summary, const struct results *results,
		  const struct view_options *options)
{
	*summary = (struct summary){results, options};
	call_tree_init(&summary->tree, &results->cpu, &results->catalog);
}

void summary_deinit(struct summary *summary)
{
	call_tree_deinit(&summary->tree);
}

void summary_table(const struct summary *summary, const struct section *section,
		   struct table *table)
{
	table_init(table, section->columns);
	section->fill(summary, table);
}
