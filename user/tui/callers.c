#include "tui/callers.h"

enum { CALLER_NAME, CALLER_MODULE, CALLER_TIME };

const struct column caller_columns[] = {
	[CALLER_NAME] = {"name", "CALLER", COLUMN_TEXT},
	[CALLER_MODULE] = {"module", "MODULE", COLUMN_TEXT},
	[CALLER_TIME] = {"total_ns", "TIME", COLUMN_TIME},
	{0},
};

/* In recursion the same call is on a path many times, and only the outermost counts. */
static bool repeats_a_call(const struct call_node *nodes, const struct call_node *call)
{
	for (const struct call_node *at = &nodes[call->caller]; at->caller; at = &nodes[at->caller])
		if (at->function == call->function &&
		    nodes[at->caller].function == nodes[call->caller].function)
			return true;
	return false;
}

void list_callers(const struct call_tree *tree, const char *name, const char *module,
		  struct table *table)
{
	auto_free u64 *times = xcalloc(tree->functions.count, sizeof(u64));
	const struct call_node *nodes = tree->nodes.items;

	table_init(table, caller_columns);
	vec_for_each(node, &tree->nodes) {
		const struct function *called =
			node->caller ? &tree->functions.items[node->function] : NULL;

		if (called && !strcmp(called->name, name) && !strcmp(called->module, module) &&
		    !repeats_a_call(nodes, node))
			times[nodes[node->caller].function] += node->total.amount;
	}
	vec_for_each(function, &tree->functions) {
		u64 time = times[function - tree->functions.items];
		union cell *row = time ? table_add_row(table) : NULL;

		if (!row)
			continue;
		row[CALLER_NAME].text = function->name;
		row[CALLER_MODULE].text = *function->module ? function->module : NULL;
		row[CALLER_TIME].number = time;
	}
}
