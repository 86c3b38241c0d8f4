#include "analysis/function_views.h"

#define TRUNK_SHARE 0.95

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

static int compare_totals(const void *left, const void *right)
{
	const struct function *a = left, *b = right;

	return COMPARE(b->total.amount, a->total.amount) ?: COMPARE(b->total.count, a->total.count) ?:
	       COMPARE(a->least_depth, b->least_depth) ?: strcmp(a->name, b->name) ?: strcmp(a->module, b->module);
}

static void fill_by_total(const struct summary *summary, struct table *table)
{
	auto_vec VEC(struct function) sorted = {0};

	vec_for_each(function, &summary->tree.functions)
		vec_push(&sorted, *function);
	vec_sort(&sorted, compare_totals);
	vec_for_each(function, &sorted)
		add_function(table, function);
}

static double share_in(const struct call_tree *tree, struct weight part)
{
	struct weight whole = tree->nodes.items[0].total;

	return whole.amount ? (double)part.amount / (double)whole.amount
			    : (double)part.count / (double)(whole.count ?: 1);
}

/* The callee that has nearly all of a profile, if it is the program's own; or 0. */
static u32 trunk_after(const struct call_tree *tree, u32 node)
{
	const struct call_node *nodes = tree->nodes.items;

	for (u32 at = nodes[node].first_callee; at; at = nodes[at].next_sibling)
		if (share_in(tree, nodes[at].total) > TRUNK_SHARE &&
		    !call_node_function(tree, at)->is_kernel)
			return at;
	return 0;
}

void drop_common_callers(struct table *table, const struct call_tree *tree, size_t room)
{
	if (table_rows(table) <= room)
		return;
	for (u32 at = trunk_after(tree, 0); at && trunk_after(tree, at); at = trunk_after(tree, at))
		if (share_in(tree, call_node_function(tree, at)->self) < 1 - TRUNK_SHARE)
			table_drop_rows(table, FUNCTION_NAME, call_node_function(tree, at)->name);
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

/*
 * A tally is a call tree in which each "function" is the row that a node's time counts towards.
 * The first is for the nodes that count towards none.
 */
static void tally_node(struct call_tree *tally, u32 caller, u32 row, struct weight self)
{
	vec_push(&tally->nodes, {.caller = caller, .function = row, .self = self});
	while (tally->functions.count <= row)
		vec_push(&tally->functions, {0});
}

static const struct column neighbour_columns[] = {
	[NEIGHBOUR_NAME] = {"name", "FUNCTION", COLUMN_TEXT},
	[NEIGHBOUR_MODULE] = {"module", "MODULE", COLUMN_TEXT},
	[NEIGHBOUR_TIME] = {"cpu_ns", "CPU", COLUMN_TIME},
	[NEIGHBOUR_SAMPLES] = {"samples", NULL, COLUMN_SAMPLES},
	{0},
};

static void add_neighbours(struct table *table, const struct call_tree *tree, const bool *is_chosen,
			   bool wants_callers)
{
	SCOPED(call_tree) tally = {0};

	vec_for_each(node, &tree->nodes) {
		u32 caller = tree->nodes.items[node->caller].function, callee = node->function;
		bool counts = node->caller && is_chosen[wants_callers ? callee : caller];

		tally_node(&tally, node->caller, counts ? 1 + (wants_callers ? caller : callee) : 0,
			   node->self);
	}
	call_tree_sum(&tally);
	for (size_t i = 1; i < tally.functions.count; i++) {
		const struct function *sums = &tally.functions.items[i];

		if (!sums->total.count)
			continue;

		const struct function *function = &tree->functions.items[i - 1];
		union cell *row = table_add_row(table);

		row[NEIGHBOUR_NAME].text = function->name;
		row[NEIGHBOUR_MODULE].text = *function->module ? function->module : NULL;
		row[NEIGHBOUR_TIME].number = sums->total.amount;
		row[NEIGHBOUR_SAMPLES].number = sums->total.count;
	}
}

static void fill_neighbours(const struct summary *summary, struct table *table, bool wants_callers)
{
	const struct call_tree *tree = &summary->tree;
	auto_free bool *is_chosen = xcalloc(tree->functions.count, sizeof(bool));

	vec_for_each(function, &tree->functions)
		is_chosen[function - tree->functions.items] =
			view_has_functions(summary->options) &&
			patterns_match_function(summary->options->functions, function->module,
						function->name);
	add_neighbours(table, tree, is_chosen, wants_callers);
	table_sort(table, NEIGHBOUR_TIME);
}

void list_callers(const struct summary *summary, const char *name, const char *module,
		  struct table *table)
{
	const struct call_tree *tree = &summary->tree;
	auto_free bool *is_chosen = xcalloc(tree->functions.count, sizeof(bool));

	vec_for_each(function, &tree->functions)
		is_chosen[function - tree->functions.items] =
			!strcmp(function->name, name) && !strcmp(function->module, module);
	table_init(table, neighbour_columns);
	table->columns[NEIGHBOUR_NAME].heading = "CALLER";
	table->columns[NEIGHBOUR_TIME].heading = "TIME";
	table->whole = summary_whole(summary);
	table->format = results_weight(summary->results)->format;
	add_neighbours(table, tree, is_chosen, true);
}

static void fill_callers(const struct summary *summary, struct table *table)
{
	fill_neighbours(summary, table, true);
}

static void fill_callees(const struct summary *summary, struct table *table)
{
	fill_neighbours(summary, table, false);
}

enum {
	LINE_NAME,
	LINE_MODULE,
	LINE_FILE,
	LINE_NUMBER,
	LINE_SELF,
	LINE_TOTAL,
	LINE_SELF_SAMPLES,
	LINE_TOTAL_SAMPLES
};

static const struct column line_columns[] = {
	[LINE_NAME] = {"name", "FUNCTION", COLUMN_TEXT},
	[LINE_MODULE] = {"module", NULL, COLUMN_TEXT},
	[LINE_FILE] = {"file", "FILE", COLUMN_TEXT},
	[LINE_NUMBER] = {"line", "LINE", COLUMN_ID},
	[LINE_SELF] = {"self_ns", "SELF", COLUMN_TIME},
	[LINE_TOTAL] = {"total_ns", "TOTAL", COLUMN_TIME},
	[LINE_SELF_SAMPLES] = {"self_samples", NULL, COLUMN_SAMPLES},
	[LINE_TOTAL_SAMPLES] = {"total_samples", NULL, COLUMN_SAMPLES},
	{0},
};

typedef KEYED_VEC(u32) line_list; /* the first frame of each */

/* Its index + 1, or 0 if its function is not chosen. */
static u32 line_of_frame(const struct summary *summary, line_list *lines, u32 frame_id)
{
	const struct catalog *catalog = &summary->results->catalog;
	const struct frame *frame = catalog_frame(catalog, frame_id);
	u32 module = catalog_module(catalog, frame->module)->name;
	const u32 key[] = {frame->name, module, frame->file, frame->line};

	if (view_has_functions(summary->options) &&
	    !patterns_match_function(summary->options->functions, catalog_string(catalog, module),
				     frame_name(catalog, frame)))
		return 0;

	const u32 *line = keyed_vec_get(lines, key, frame_id);

	return line - lines->items + 1;
}

static void tally_lines(const struct summary *summary, line_list *lines, struct call_tree *tally)
{
	const struct catalog *catalog = &summary->results->catalog;
	auto_free u32 *line_of = xcalloc(catalog->frames.entries.count, sizeof(u32));

	for (u32 id = 0; id < catalog->frames.entries.count; id++)
		line_of[id] = line_of_frame(summary, lines, id);
	vec_for_each(stack, &catalog->stacks)
		tally_node(tally, stack->caller, line_of[stack->frame], (struct weight){0});
	tally_node(tally, 0, line_of[0], (struct weight){0}); /* for what has no stack */
	vec_for_each(entry, &results_profile(summary->results)->entries)
		weight_add(&tally->nodes.items[entry->stack ?: catalog->stacks.count].self,
			   entry->weight);
	call_tree_sum(tally);
}

/* Of all functions, if none is chosen. */
static void fill_lines(const struct summary *summary, struct table *table)
{
	const struct catalog *catalog = &summary->results->catalog;
	line_list lines = {0};
	SCOPED(call_tree) tally = {0};

	tally_lines(summary, &lines, &tally);
	for (size_t i = 1; i < tally.functions.count; i++) {
		const struct function *sums = &tally.functions.items[i];

		if (!sums->total.count)
			continue;

		// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a sum has its line
		const struct frame *frame = catalog_frame(catalog, lines.items[i - 1]);
		union cell *row = table_add_row(table);

		row[LINE_NAME].text = frame_name(catalog, frame);
		row[LINE_MODULE].text = frame_module_name(catalog, frame);
		set_source_cells(&row[LINE_FILE], catalog, frame);
		row[LINE_SELF].number = sums->self.amount;
		row[LINE_TOTAL].number = sums->total.amount;
		row[LINE_SELF_SAMPLES].number = sums->self.count;
		row[LINE_TOTAL_SAMPLES].number = sums->total.count;
	}
	keyed_vec_deinit(&lines);
	table_sort(table, LINE_SELF);
}

static bool has_chosen_function(const struct summary *summary)
{
	return view_has_functions(summary->options);
}

#define OF_PROFILE .follows_type = true, .sums_stacks = true

const struct section profile_sections[] = {
	{"functions", "Functions by self time", function_columns, fill_functions, 15, AS_FUNCTIONS,
	 OF_PROFILE, .is_estimated = has_idle_intervals},
	{"callers", "Callers", neighbour_columns, fill_callers, 10, OF_PROFILE,
	 .needs_function = true},
	{"callees", "Callees", neighbour_columns, fill_callees, 10, OF_PROFILE,
	 .needs_function = true},
	{"lines", "Hottest source lines", line_columns, fill_lines, 15, OF_PROFILE,
	 .applies = has_chosen_function},
	{"paths", "Hottest call paths", path_columns, fill_paths, 5, AS_PATHS, OF_PROFILE,
	 .is_only_for_people = true},
	{0},
};

const struct section functions_by_total = {"functions",
					   "Functions by total time, with what they call",
					   function_columns, fill_by_total, OF_PROFILE};
