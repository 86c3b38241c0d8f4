/* A profile as one flame graph. */
#include "analysis/label_groups.h"
#include "analysis/lower_bounds.h"
#include "base/units.h"
#include "output/format.h"
#include "output/svg/flame_graph.h"

enum box_kind { BOX_USER, BOX_INLINED, BOX_KERNEL };

/* A function's name picks its shade between the two, so that neighbours differ. */
static const u32 shades[][2] = {
	[BOX_USER] = {0xf4875a, 0xfdc463},
	[BOX_INLINED] = {0xfbe3a6, 0xfdf0c4},
	[BOX_KERNEL] = {0x7fc4b2, 0xb0dfc0},
};
#define ROOT_COLOUR 0xd8dee4

static const struct flame_legend legend[] = {
	{"user code", 0xf8a55e},
	{"inlined", 0xfce9b5},
	{"kernel", 0x97d1b9},
	{0},
};

/* Some imported profiles have counts but no times. */
static u64 size_of(const struct call_tree *tree, struct weight weight)
{
	return tree->nodes.items[0].total.amount ? weight.amount : weight.count;
}

static double own_width(const struct flame_graph *graph, u32 node)
{
	return (double)size_of(graph->tree, graph->tree->nodes.items[node].self);
}

static u32 colour(const struct flame_graph *graph, u32 node)
{
	if (!node)
		return ROOT_COLOUR;

	const struct function *function = call_node_function(graph->tree, node);
	enum box_kind kind = function->is_kernel			 ? BOX_KERNEL
			     : graph->tree->nodes.items[node].is_inlined ? BOX_INLINED
									 : BOX_USER;
	u32 hash = 0; /* not seeded, so that a function has the same shade in every picture */

	for (const char *at = function->name; *at; at++)
		hash = (hash + (u8)*at) * 0x9e3779b1;
	return blend_colours(shades[kind][0], shades[kind][1], (hash >> 24) / 255.0);
}

static char *describe(const struct flame_graph *graph, u32 at)
{
	const struct call_tree *tree = graph->tree;
	const struct call_node *node = &tree->nodes.items[at];
	struct weight all = tree->nodes.items[0].total;

	return xasprintf("%s%s%s sample%s, %s (self %s)",
			 all.amount ? format_duration(node->total.amount).text : "",
			 all.amount ? ", " : "", format_count(node->total.count).text,
			 plural(node->total.count),
			 format_share(size_of(tree, node->total), size_of(tree, all)).text,
			 format_share(size_of(tree, node->self), size_of(tree, all)).text);
}

/* Events other than samples have weights of their own, so their number says nothing. */
static char *describe_amount(const struct flame_graph *graph, u32 at)
{
	const struct weight_type *type = graph->context;
	const struct call_node *node = &graph->tree->nodes.items[at];
	u64 all = graph->tree->nodes.items[0].total.amount;

	return xasprintf("%s, %s (self %s)", type->format(node->total.amount).text,
			 format_share(node->total.amount, all).text,
			 format_share(node->self.amount, all).text);
}

static void write_sample_totals(struct buffer *out, const struct results *results)
{
	const struct run *run = &results->run;
	const u64 *ends = results->quality.stack_ends;
	struct weight total = results->samples.total;

	buffer_format(out, "%s sample%s", format_count(total.count).text, plural(total.count));
	if (run->frequency_hz)
		buffer_format(out, " at %u Hz", run->frequency_hz);
	if (total.amount)
		buffer_format(out, " · %s of CPU", format_duration(total.amount).text);
	if (run_duration(run))
		buffer_format(out, " in %s", format_duration(run_duration(run)).text);
	if (total.count && !ends[STACK_END_UNKNOWN])
		buffer_format(out, " · %s of stacks complete",
			      format_share(ends[STACK_COMPLETE], total.count).text);
}

static void write_subtitle(struct buffer *out, const struct results *results)
{
	const struct run *run = &results->run;
	const struct weight_type *type = results_weight(results);

	if (weighs_samples(type))
		write_sample_totals(out, results);
	else
		buffer_format(out, "%s %s over all threads, in %s",
			      type->format(results_profile(results)->total.amount).text,
			      type->suffix, format_duration(run_duration(run)).text);
	if (type->estimate && type->estimate(results))
		buffer_format(out, " · %s", type->estimate(results));
	if (run->host)
		buffer_format(out, " · %s", catalog_string(&results->catalog, run->host));
	if (run->start_time)
		buffer_format(out, " · %s", format_utc(run->start_time).text);
}

static void write_svg(const struct export_request *request)
{
	const struct results *results = request->results;
	auto_buffer struct buffer subtitle = {0}, warnings = {0};
	auto_free char *losses = summarize_losses(results);
	struct call_tree tree;

	write_subtitle(&subtitle, results);
	if (losses)
		buffer_format(&warnings, "Lower bounds: %s\n", losses);
	grouped_tree_init(&tree, request->results, request->options->group_by);

	const struct flame_graph graph = {
		.tree = &tree,
		.title = catalog_string_or_null(&results->catalog, results->run.target)
				 ?: "Flame graph",
		.subtitle = buffer_string(&subtitle),
		.warnings = buffer_string(&warnings),
		.legend = legend,
		.own_width = own_width,
		.colour = colour,
		.describe = weighs_samples(results_weight(results)) ? describe : describe_amount,
		.context = results_weight(results),
	};

	flame_graph_draw(request->file->stream, &graph);
	call_tree_deinit(&tree);
}

const struct output_format svg_format = {
	"svg", {".svg"}, .write = write_svg, .groups_stacks = true, .print_diff = print_diff_svg};
