#include "analysis/summary.h"

#include "analysis/function_views.h"
#include "analysis/task_views.h"
#include "features/coroutines/sections.h"
#include "features/coroutines/stall_sections.h"
#include "features/heap/sections.h"
#include "features/waits/sections.h"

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

static bool has_labels(const struct summary *summary)
{
	return summary->options->group_by || label_groups_have_program_s(&summary->groups);
}

static bool has_chosen_function(const struct summary *summary)
{
	return view_has_functions(summary->options);
}

static bool has_waits(const struct summary *summary)
{
	return summary->results->run.has_waits;
}

static bool has_calls(const struct summary *summary)
{
	return summary->results->run.has_calls;
}

static bool has_zones(const struct summary *summary)
{
	return summary->results->run.has_zones;
}

static bool has_coroutines(const struct summary *summary)
{
	return summary->results->run.has_coroutines;
}

static bool has_memory(const struct summary *summary)
{
	return summary->results->run.alloc_modes;
}

const struct section summary_sections[] = {
	{"functions", "Functions by self time", function_columns, fill_functions, 15,
	 .follows_type = true},
	{"callers", "Callers", neighbour_columns, fill_callers, 10, has_chosen_function,
	 .follows_type = true},
	{"callees", "Callees", neighbour_columns, fill_callees, 10, has_chosen_function,
	 .follows_type = true},
	{"lines", "Hottest source lines", line_columns, fill_lines, 15, has_chosen_function,
	 .follows_type = true},
	{"paths", "Hottest call paths", path_columns, fill_paths, 5, .is_on_request = true,
	 .follows_type = true},
	{"blocks", "Where threads block", block_columns, fill_blocks, 10, has_waits},
	{"off_cpu", "Functions by time blocked in and below them", off_cpu_columns, fill_off_cpu,
	 10, has_waits},
	{"allocations", "Allocations", site_columns, fill_allocations, 15, has_memory},
	{"allocation_stacks", "Allocations by stack", site_columns, fill_allocation_stacks, 10,
	 has_memory, .is_only_viewed = true, .is_final = true},
	{"leaks", "Leak suspects, whose live bytes keep growing", site_columns, fill_leaks, 5,
	 has_memory},
	{"heap", "The heap over time, at its highest", curve_columns, fill_curve, CURVE_POINTS,
	 has_memory, .is_final = true},
	{"peak", "Who held the heap at its peak", site_columns, fill_peak, 5, has_memory,
	 .is_final = true},
	{"temporaries", "Short-lived temporaries", site_columns, fill_temporaries, 5, has_memory,
	 .is_final = true},
	{"types", "Allocations by type", block_type_columns, fill_block_types, 10, has_memory,
	 .is_final = true},
	{"mappings", "Memory beside the heap", site_columns, fill_mappings, 5, has_memory,
	 .is_final = true},
	{"sizes", "Sizes in bytes", size_columns, fill_sizes, MAX_OCTAVES, has_memory,
	 .is_final = true, .is_for_scripts = true},
	{"lifetimes", "Lifetimes", lifetime_columns, fill_lifetimes, MAX_OCTAVES, has_memory,
	 .is_final = true, .is_for_scripts = true},
	{"gc_lifetimes", "Lifetimes in GC cycles", gc_lifetime_columns, fill_gc_lifetimes,
	 MAX_OCTAVES, has_memory, .is_final = true, .is_for_scripts = true},
	{"gc", "Garbage collection", gc_columns, fill_gc, 2, has_memory, .is_final = true},
	{"coroutines", "Coroutines", coroutine_columns, fill_coroutines, 15, has_coroutines},
	{"stall_causes", "Stalls by cause", stall_cause_columns, fill_stall_causes, 10,
	 has_coroutines},
	{"stalls", "Longest runs", stall_columns, fill_stalls, 5, has_coroutines, .is_final = true},
	{"awaits", "Where coroutines wait", await_columns, fill_awaits, 10, has_coroutines},
	{"calls", "Calls", call_columns, fill_calls, 15, has_calls},
	{"slowest_calls", "Slowest calls", slowest_columns, fill_slowest_calls, 5, has_calls,
	 .is_final = true},
	{"zones", "Zones", call_columns, fill_zones, 15, has_zones},
	{"slowest_zones", "Slowest zones", slowest_columns, fill_slowest_zones, 5, has_zones,
	 .is_final = true},
	{"frames", "Frames", call_columns, fill_frames, 10, has_zones},
	{"slowest_frames", "Slowest frames", slowest_columns, fill_slowest_frames, 5, has_zones,
	 .is_final = true},
	{"messages", "Messages", message_columns, fill_messages, 5, has_zones, .is_final = true},
	{"plots", "Plots", plot_columns, fill_plots, 10, has_zones, .is_final = true},
	{"processes", "Processes", process_columns, fill_processes, 10},
	{"containers", "Containers", container_columns, fill_containers, 10, has_containers},
	{"labels", "Labels", group_columns, fill_groups, 15, has_labels},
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
	call_tree_init(&summary->tree, results_profile(results), &results->catalog);
	label_groups_init(&summary->groups, results, options->group_by);
}

void summary_deinit(struct summary *summary)
{
	call_tree_deinit(&summary->tree);
	label_groups_deinit(&summary->groups);
}

static void follow_type(const struct results *results, struct table *table)
{
	static const struct {
		const char *key, *unit, *new_key, *heading;
	} changes[] = {
		{"cpu_ns", "ns", "time_ns", "TIME"},	    {"cpu_ns", "bytes", "bytes", "BYTES"},
		{"cpu_ns", "objects", "objects", "BLOCKS"}, {"self_ns", "bytes", "self_bytes"},
		{"self_ns", "objects", "self_objects"},	    {"total_ns", "bytes", "total_bytes"},
		{"total_ns", "objects", "total_objects"},
	};
	const struct profile_type_name *name = results_type_name(results);

	table->format = name->format;
	for (struct column *column = table->columns; column->key; column++) {
		for (size_t i = 0; results_type(results) != PROFILE_CPU && i < ARRAY_SIZE(changes);
		     i++) {
			if (!strcmp(column->key, changes[i].key) &&
			    !strcmp(name->unit, changes[i].unit)) {
				column->key = changes[i].new_key;
				column->heading = changes[i].heading ?: column->heading;
			}
		}
	}
}

void summary_table(const struct summary *summary, const struct section *section,
		   struct table *table)
{
	table_init(table, section->columns);
	table->whole = summary_whole(summary);
	section->fill(summary, table);
	if (section->follows_type)
		follow_type(summary->results, table);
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
	table->whole = summary_whole(summary);
	vec_for_each(function, &sorted)
		add_function(table, function);
	follow_type(summary->results, table);
	if (!profile_has_times(&summary->results->cpu))
		table_forget_times(table);
	vec_deinit(&sorted);
}

u32 section_figures(const struct section *section, const struct run *run)
{
	if (section->applies == has_waits)
		return FIGURES_OF_WAITS;
	if (section->applies == has_memory)
		return FIGURES_OF_MEMORY;
	if (section->applies == has_coroutines)
		return FIGURES_OF_COROUTINES;
	if (section->applies == has_calls || section->applies == has_zones)
		return FIGURES_OF_CALLS;
	return (run->lacks_cpu ? 0 : FIGURES_OF_CPU) | (run->has_waits ? FIGURES_OF_WAITS : 0) |
	       (run->alloc_modes ? FIGURES_OF_MEMORY : 0);
}

bool section_sums_stacks(const struct section *section)
{
	return section->follows_type || section->applies == has_waits ||
	       section->columns == site_columns;
}

const char *section_lacks(const struct section *section, const struct run *run)
{
	if (section->applies == has_waits && !run->has_waits)
		return "--off-cpu";
	if (section->applies == has_memory && !run->alloc_modes)
		return "--alloc";
	if (section->applies == has_coroutines && !run->has_coroutines)
		return "--coro";
	if (section->applies == has_calls && !run->has_calls)
		return "--calls";
	return section->applies == has_zones && !run->has_zones ? "--zones" : NULL;
}

bool summary_shows(const struct summary *summary, const struct section *section, bool is_for_people)
{
	if (summary->options->view)
		return !strcmp(summary->options->view, section->name);
	if (is_for_people && !run_has_profile(&summary->results->run) &&
	    section->applies != has_calls && section->applies != has_zones &&
	    section->applies != has_coroutines)
		return false;
	/* By self time, every wait is the scheduler's. And memory has a table of its own. */
	if (is_for_people && section->fill == fill_functions &&
	    (results_type(summary->results) == PROFILE_OFF_CPU ||
	     (results_type(summary->results) == PROFILE_ALLOC_SPACE && !summary->results->type)))
		return false;
	return !(is_for_people ? section->is_for_scripts : section->is_on_request) &&
	       !section->is_only_viewed && (!section->applies || section->applies(summary));
}
