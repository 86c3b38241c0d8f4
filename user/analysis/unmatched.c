/* Changes that come of how a build names its code, and say nothing about its speed. */
#include <math.h>

#include "analysis/diff.h"

static double self_growth_at(const struct diff *diff, u32 node)
{
	const struct call_tree *trees = diff->matching.trees;
	struct change self = diff_compare(diff, trees[BEFORE].nodes.items[node].self,
					  trees[AFTER].nodes.items[node].self, 0);

	return growth_of(&self);
}

/*
 * Without debug information, a function's time moves to its callers in the build that inlines it.
 * So a caller may gain what a callee that is gone had, and a new callee what its caller has lost.
 * That takes equal work on both sides: where shares are compared, all loses to what is new.
 */
void allow_for_inlining(struct diff *diff, double alarm_rate)
{
	const struct call_tree *tree = &diff->matching.trees[AFTER];
	struct function_change *functions = diff->functions.items;

	if (diff->is_saturated || (diff->options.normalization != NORMALIZE_NONE &&
				   diff->options.normalization != NORMALIZE_PER))
		return;

	auto_free double *taken = xcalloc(tree->nodes.count, sizeof(*taken));

	for (u32 node = 1; node < tree->nodes.count; node++) {
		u32 caller = tree->nodes.items[node].caller;
		struct function_change *callee = &functions[tree->nodes.items[node].function];
		double growth = self_growth_at(diff, node);
		double offset = -self_growth_at(diff, caller) - taken[caller];

		if (!caller || growth * offset <= 0 ||
		    (callee->total.before && callee->total.after))
			continue;

		double moved = fmin(fabs(growth), fabs(offset));

		taken[caller] += copysign(moved, growth);
		(growth > 0 ? callee : &functions[tree->nodes.items[caller].function])
			->self.moved += moved;
	}
	vec_for_each(function, &diff->functions) {
		struct change *self = &function->self;

		if (self->verdict == VERDICT_WORSE &&
		    diff_verdict(diff, self->before + self->moved, self->after, alarm_rate) !=
			    VERDICT_WORSE)
			self->verdict = VERDICT_UNMATCHED;
	}
}

static double sure_growth(const struct change *change)
{
	return change->verdict == VERDICT_NOISE ? 0 : growth_of(change);
}

/* Whether most of a growth is made up for by another that goes the other way. */
static bool is_offset(double growth, double other)
{
	return growth > 0 ? -other > growth / 2 : other > -growth / 2;
}

/* If only one build has symbols, its functions seem new, and the unnamed code seems gone. */
void allow_for_stripping(struct diff *diff)
{
	struct matched_function *matched = diff->matching.functions.items;
	auto_free struct growths {
		double self, total;
	} *unnamed = xcalloc(diff->matching.group_count, sizeof(*unnamed));

	for (size_t i = 0; i < diff->functions.count; i++) {
		if (!matched[i].is_unmatched)
			continue;
		unnamed[matched[i].group].self += sure_growth(&diff->functions.items[i].self);
		unnamed[matched[i].group].total += sure_growth(&diff->functions.items[i].total);
	}
	for (size_t i = 0; i < diff->functions.count; i++) {
		struct function_change *function = &diff->functions.items[i];
		struct growths others = unnamed[matched[i].group];

		if (!function->total.before || !function->total.after)
			matched[i].is_unmatched |=
				sure_growth(&function->self)
					? is_offset(growth_of(&function->self), others.self)
					: is_offset(growth_of(&function->total), others.total);
		if (matched[i].is_unmatched)
			function->self.verdict = function->total.verdict = VERDICT_UNMATCHED;
	}
}
