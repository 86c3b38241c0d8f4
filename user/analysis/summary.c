#include "analysis/summary.h"

#include "analysis/function_views.h"

static const struct column function_columns[] = {
	[FUNCTION_NAME] = {"name", "FUNCTION", COLUMN_TEXT},
	[FUNCTION_MODULE] = {"module", "MODULE", COLUMN_TEXT},
	[FUNCTION_SELF] = {"self_ns", "SELF", COLUMN_TIME},
	[FUNCTION_TOTAL] = {"total_ns", "TOTAL", COLUMN_TIME},
	[FUNCTION_SELF_SAMPLES] = {"self_samples", NULL, COLUMN_SAMPLES},
	[FUNCTION_TOTAL_SAMPLES] = {"total_samples", NULL, COLUMN_SAMPLES},
	{0},
};

static void add_function(struct table *table, const struct function *function)
{
	union cell *row = table_add_row(table);

	row[FUNCTION_NAME].text = function->name;
	row[FUNCTION_MODULE].text = *function->module ? function->module : NULL;
	row[FUNCTION_SELF].number = function->self.amount;
	row[FUNCTION_TOTAL].number = function->total.amount;
	row[FUNCTION_SELF_SAMPLES].number = function->self.count;
	row[FUNCTION_TOTAL_SAMPLES].number = function->total.count;
}

static void fill_functions(const struct summary *summary, struct table *table)
{
	vec_for_each(function, &summary->tree.functions)
		add_function(table, function);
	table_sort(table, FUNCTION_SELF);
}

static const struct column path_columns[] = {
	[PATH_STACK] = {"stack", "PATH", COLUMN_STACK},
	[PATH_TIME] = {"cpu_ns", "CPU", COLUMN_TIME},
	[PATH_SAMPLES] = {"samples", NULL, COLUMN_SAMPLES},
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

enum { PROCESS_PID, PROCESS_NAME, PROCESS_CONTAINER, PROCESS_TIME, PROCESS_SAMPLES };

static const struct column process_columns[] = {
	[PROCESS_PID] = {"pid", "PID", COLUMN_ID},
	[PROCESS_NAME] = {"comm", "PROCESS", COLUMN_TEXT},
	[PROCESS_CONTAINER] = {"container", NULL, COLUMN_TEXT},
	[PROCESS_TIME] = {"cpu_ns", "CPU", COLUMN_TIME},
	[PROCESS_SAMPLES] = {"samples", NULL, COLUMN_SAMPLES},
	{0},
};

/* A process that changed its name has one row, under the last. */
static void fill_processes(const struct summary *summary, struct table *table)
{
	const struct results *results = summary->results;
	auto_free struct weight *sums = xcalloc(results->tasks.processes.count, sizeof(*sums));
	struct interner identities = {0};

	vec_for_each(entry, &results->cpu.entries)
		weight_add(&sums[results->tasks.threads.items[entry->thread].process],
			   entry->weight);
	for (size_t i = 0; i < results->tasks.processes.count; i++) {
		const struct task_process *process = &results->tasks.processes.items[i];
		const u64 identity[] = {process->pid, process->start_time};

		if (!sums[i].count || !process->pid)
			continue;

		u32 index = interner_add(&identities, identity, sizeof(identity));
		union cell *row =
			index < table_rows(table) ? table_row(table, index) : table_add_row(table);

		row[PROCESS_PID].number = process->pid;
		row[PROCESS_TIME].number = add_saturating(row[PROCESS_TIME].number, sums[i].amount);
		row[PROCESS_SAMPLES].number =
			add_saturating(row[PROCESS_SAMPLES].number, sums[i].count);
		if (process->name)
			row[PROCESS_NAME].text = catalog_string(&results->catalog, process->name);
	}
	interner_deinit(&identities);
	table_sort(table, PROCESS_TIME);
}

enum { GROUP_KEY, GROUP_LABELS, GROUP_TIME, GROUP_SHARE, GROUP_SAMPLES };

static const struct column group_columns[] = {
	[GROUP_KEY] = {"key", "LABELS", COLUMN_TEXT},
	[GROUP_LABELS] = {"labels", NULL, COLUMN_LABELS},
	[GROUP_TIME] = {"cpu_ns", "CPU", COLUMN_TIME},
	[GROUP_SHARE] = {"share", NULL, COLUMN_SHARE},
	[GROUP_SAMPLES] = {"samples", NULL, COLUMN_SAMPLES},
	{0},
};

static void fill_groups(const struct summary *summary, struct table *table)
{
	vec_for_each(group, &summary->groups.list) {
		union cell *row = table_add_row(table);

		row[GROUP_KEY].text = group->key;
		row[GROUP_LABELS].number = group - summary->groups.list.items;
		row[GROUP_TIME].number = group->weight.amount;
		row[GROUP_SHARE].number = profile_measure(&summary->results->cpu, group->weight);
		row[GROUP_SAMPLES].number = group->weight.count;
	}
	table_sort(table, GROUP_TIME);
}

static bool has_labels(const struct summary *summary)
{
	return summary->options->group_by || summary->groups.pairs.count;
}

static bool has_chosen_function(const struct summary *summary)
{
	return view_has_functions(summary->options);
}

const struct section summary_sections[] = {
	{"functions", "Functions by self time", function_columns, fill_functions, 15, false},
	{"callers", "Callers", neighbour_columns, fill_callers, 10, false, has_chosen_function},
	{"callees", "Callees", neighbour_columns, fill_callees, 10, false, has_chosen_function},
	{"lines", "Hottest source lines", line_columns, fill_lines, 15, false, has_chosen_function},
	{"paths", "Hottest call paths", path_columns, fill_paths, 5, true},
	{"processes", "Processes", process_columns, fill_processes, 10, false},
	{"labels", "Labels", group_columns, fill_groups, 15, false, has_labels},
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
	label_groups_init(&summary->groups, results, options->group_by);
}

void summary_deinit(struct summary *summary)
{
	call_tree_deinit(&summary->tree);
	label_groups_deinit(&summary->groups);
}

void summary_table(const struct summary *summary, const struct section *section,
		   struct table *table)
{
	table_init(table, section->columns);
	section->fill(summary, table);
	if (!profile_has_times(&summary->results->cpu))
		table_forget_times(table);
}

static int compare_totals(const void *left, const void *right)
{
	const struct function *a = left, *b = right;

	return COMPARE(b->total.amount, a->total.amount) ?: COMPARE(b->total.count, a->total.count) ?:
	       COMPARE(a->least_depth, b->least_depth) ?: strcmp(a->name, b->name) ?: strcmp(a->module, b->module);
}

void summary_functions_by_total(const struct summary *summary, struct table *table)
{
	VEC(struct function) sorted = {0};

	vec_for_each(function, &summary->tree.functions)
		vec_push(&sorted, *function);
	vec_sort(&sorted, compare_totals);
	table_init(table, function_columns);
	vec_for_each(function, &sorted)
		add_function(table, function);
	if (!profile_has_times(&summary->results->cpu))
		table_forget_times(table);
	vec_deinit(&sorted);
}

bool summary_shows(const struct summary *summary, const struct section *section, bool is_for_people)
{
	if (summary->options->view)
		return !strcmp(summary->options->view, section->name);
	return (is_for_people || !section->is_on_request) &&
	       (!section->applies || section->applies(summary));
}
