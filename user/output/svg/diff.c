/* A comparison as one flame graph: red where it got worse, and blue where it got better. */
#include <math.h>

#include "analysis/facts.h"
#include "output/diff_formats.h"
#include "output/svg/flame_graph.h"

#define UNCHANGED 0xdde1e6
#define UNMATCHED 0xe3d5ab
#define PALE_RED 0xfbd5d0
#define RED 0xf0594a
#define PALE_BLUE 0xd0e2fa
#define BLUE 0x4d94f0

/* For each box. A stray colour costs less than a failed build, so they do not share it. */
#define BOX_ALARM_RATE 0.005

static const struct flame_legend legend[] = {
	{"worse", RED},
	{"better", BLUE},
	{"within noise", UNCHANGED},
	{"not matched", UNMATCHED},
	{0},
};

/* Also if the path is on one side only, and it was such a function that made it so. */
static bool is_unmatched(const struct matching *matching, u32 node)
{
	const struct call_node *before = matching->trees[BEFORE].nodes.items;
	const struct call_node *after = matching->trees[AFTER].nodes.items;

	for (u32 at = node; at; at = after[at].caller) {
		if (at != node && before[at].total.count && after[at].total.count)
			return false;
		if (matching->functions.items[after[at].function].is_unmatched)
			return true;
	}
	return false;
}

static struct change total_change(const struct diff *diff, u32 node)
{
	const struct call_node *before = &diff->matching.trees[BEFORE].nodes.items[node];
	const struct call_node *after = &diff->matching.trees[AFTER].nodes.items[node];
	struct change change = diff_compare(diff, before->total, after->total, BOX_ALARM_RATE);

	if (is_unmatched(&diff->matching, node))
		change.verdict = VERDICT_UNMATCHED;
	return change;
}

/* The larger of the two, so that both what is new and what is gone can be seen. */
static double own_width(const struct flame_graph *graph, u32 node)
{
	const struct diff *diff = graph->context;
	struct change self = diff_compare(diff, diff->matching.trees[BEFORE].nodes.items[node].self,
					  diff->matching.trees[AFTER].nodes.items[node].self, 0);

	return fmax(self.before, self.after);
}

static u32 colour(const struct flame_graph *graph, u32 node)
{
	struct change change = total_change(graph->context, node);

	switch (change.verdict) {
	case VERDICT_WORSE:
		return blend_colours(PALE_RED, RED, 1 - change.before / change.after);
	case VERDICT_BETTER:
		return blend_colours(PALE_BLUE, BLUE, 1 - change.after / change.before);
	case VERDICT_UNMATCHED:
		return UNMATCHED;
	default:
		return UNCHANGED;
	}
}

static char *describe(const struct flame_graph *graph, u32 node)
{
	static const char *const verdicts[] = {
		[VERDICT_NOISE] = "within noise",
		[VERDICT_WORSE] = "worse",
		[VERDICT_BETTER] = "better",
		[VERDICT_UNMATCHED] = "not matched",
	};
	const struct diff *diff = graph->context;
	struct change change = total_change(diff, node);

	return xasprintf("%s -> %s%s (%s), %s", format_figure(diff, change.before).text,
			 format_figure(diff, change.after).text, diff->is_timed ? "" : " samples",
			 format_growth_share(&change, change.before).text,
			 verdicts[change.verdict]);
}

void print_diff_svg(FILE *out, const struct diff *diff, struct diff_layout layout)
{
	auto_free char *title =
		xasprintf("%s → %s", diff->inputs[BEFORE].name, diff->inputs[AFTER].name);
	auto_free char *total = describe_total_change(diff);
	auto_free char *normalization = describe_normalization(diff);
	auto_free char *subtitle = xasprintf("%s · %s", total, normalization);
	auto_buffer struct buffer warnings = {0};

	vec_for_each(caveat, &diff->caveats)
		add_remark(&warnings, "", *caveat);
	vec_for_each(warning, &diff->warnings)
		add_remark(&warnings, "", *warning);

	const struct flame_graph graph = {
		.tree = &diff->matching.trees[AFTER],
		.title = title,
		.subtitle = subtitle,
		.warnings = buffer_string(&warnings),
		.legend = legend,
		.own_width = own_width,
		.colour = colour,
		.describe = describe,
		.context = diff,
	};

	flame_graph_draw(out, &graph);
}
