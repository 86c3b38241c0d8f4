#include "analysis/diff.h"

#include "analysis/gaps.h"
#include "analysis/noise.h"
#include "analysis/rests.h"

#define WAIT_RESOLUTION 10000 /* ns: about what recording a wait adds to it */

const char *const normalization_names[] = {
	[NORMALIZE_NONE] = "none", [NORMALIZE_TIME] = "time", [NORMALIZE_SHARE] = "share", NULL};

const char *const verdict_names[] = {
	[VERDICT_NOISE] = "noise",
	[VERDICT_WORSE] = "worse",
	[VERDICT_BETTER] = "better",
	[VERDICT_UNMATCHED] = "unmatched",
};

static struct weight total_of(const struct diff *diff, enum side side)
{
	return results_profile(diff->inputs[side].results)->total;
}

static u64 duration_of(const struct diff *diff, enum side side)
{
	return run_duration(&diff->inputs[side].results->run);
}

static bool has_times(const struct diff *diff, enum side side)
{
	return profile_has_times(results_profile(diff->inputs[side].results));
}

static double figure_of(const struct diff *diff, struct weight weight)
{
	return (double)(diff->is_timed ? weight.amount : weight.count);
}

/* The first input that has no duration, or NULL. */
static const char *input_without_duration(const struct diff *diff)
{
	for (enum side side = 0; side < SIDE_COUNT; side++)
		if (!duration_of(diff, side))
			return diff->inputs[side].name;
	return NULL;
}

static enum normalization default_normalization(struct diff *diff)
{
	/* What is alive is a level, and no rate. */
	if (results_type(diff->inputs[BEFORE].results) >= PROFILE_INUSE_SPACE)
		return NORMALIZE_NONE;
	if (diff->inputs[BEFORE].results->run.is_command &&
	    diff->inputs[AFTER].results->run.is_command)
		return NORMALIZE_NONE;
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		if (has_times(diff, side) || !total_of(diff, !side).amount)
			continue;
		vec_push(&diff->warnings,
			 xasprintf("%s has no times, so shares are compared; to compare times, "
				   "give its rate with -F HZ",
				   diff->inputs[side].name));
		return NORMALIZE_SHARE;
	}
	if (!input_without_duration(diff))
		return NORMALIZE_TIME;
	vec_push(&diff->warnings,
		 xasprintf("%s has no duration, so nothing is scaled; if the runs were not alike, "
			   "use --normalize share",
			   input_without_duration(diff)));
	return NORMALIZE_NONE;
}

static bool find_scale(struct diff *diff, struct error *error)
{
	enum normalization normalization = diff->options.normalization;
	double sizes[SIDE_COUNT] = {1, 1};

	if (normalization == NORMALIZE_TIME && input_without_duration(diff))
		return error_set(
			error, "%s has no duration to normalize by; use --normalize none or share",
			input_without_duration(diff));
	for (enum side side = 0; side < SIDE_COUNT && normalization != NORMALIZE_NONE; side++) {
		sizes[side] = normalization == NORMALIZE_TIME
				      ? (double)duration_of(diff, side)
				      : figure_of(diff, total_of(diff, side));
		if (!sizes[side])
			return error_set(
				error, "%s has no samples, and so no shares; use --normalize none",
				diff->inputs[side].name);
	}
	diff->scale = sizes[BEFORE] / sizes[AFTER];
	return true;
}

/* Before scaling. 0 if nothing tells. */
static double sample_size(const struct diff *diff, enum side side)
{
	const struct results *results = diff->inputs[side].results;
	struct weight total = total_of(diff, side);
	u32 frequency = results->run.frequency_hz;

	switch (results_type(results)) {
	case PROFILE_ALLOC_SPACE:
	case PROFILE_INUSE_SPACE:
		return (double)(results->heap.largest_step.amount ?: 1);
	case PROFILE_ALLOC_OBJECTS:
	case PROFILE_INUSE_OBJECTS:
		return (double)(results->heap.largest_step.count ?: 1);
	default:
		break;
	}
	/* Waits are measured, so only those that were scaled and the CPU samples carry noise. */
	if (results_type(results) != PROFILE_CPU) {
		bool has_samples = results_type(results) == PROFILE_WALL && frequency;

		return (double)max_u64(results->quality.largest_scaled_wait,
				       has_samples ? NS_PER_SECOND / frequency : WAIT_RESOLUTION);
	}
	if (total.count)
		return figure_of(diff, total) / (double)total.count;
	return diff->is_timed && frequency ? (double)NS_PER_SECOND / frequency : 0;
}

static void warn_of_inputs(struct diff *diff)
{
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		const struct diff_input *input = &diff->inputs[side];
		auto_free char *gaps = describe_gaps(input->results);
		auto_free char *rests = describe_rests(&input->results->run);

		if (gaps)
			vec_push(&diff->warnings,
				 xasprintf("%s is incomplete, so its figures may be too low: %s",
					   input->name, gaps));
		if (rests)
			vec_push(&diff->warnings, xasprintf("%s: %s", input->name, rests));
		vec_for_each(note, &input->results->quality.notes)
			vec_push(&diff->warnings,
				 xasprintf("%s: %s", input->name,
					   catalog_string(&input->results->catalog, *note)));
		if (!total_of(diff, side).count)
			vec_push(&diff->warnings, xasprintf("%s has no samples", input->name));
		if (!has_times(diff, side) && total_of(diff, !side).amount &&
		    diff->options.normalization != NORMALIZE_SHARE)
			vec_push(&diff->warnings,
				 xasprintf("%s has no times, so samples are compared, which is "
					   "right only if both had the same frequency",
					   input->name));
	}
}

struct change diff_compare(const struct diff *diff, struct weight before, struct weight after,
			   double alarm_rate)
{
	struct change change = {figure_of(diff, before), figure_of(diff, after) * diff->scale};
	struct estimate earlier = {change.before, diff->per_sample[BEFORE]};
	struct estimate later = {change.after, diff->per_sample[AFTER]};

	if (chance_of_excess(later, earlier) < alarm_rate)
		change.verdict = VERDICT_WORSE;
	else if (chance_of_excess(earlier, later) < alarm_rate)
		change.verdict = VERDICT_BETTER;
	return change;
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

/*
 * If only one build has symbols, its functions seem to come from nowhere while the other's unnamed
 * code goes away. Neither says anything about speed.
 */
static void set_unmatched_apart(struct diff *diff)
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

static int compare_changes(const void *left, const void *right)
{
	const struct function_change *a = left, *b = right;

	return COMPARE(growth_of(&b->self), growth_of(&a->self))
		       ?: COMPARE(growth_of(&b->total), growth_of(&a->total))
				  ?: strcmp(a->name, b->name) ?: strcmp(a->module, b->module);
}

/* Half of the false alarms that are allowed go to the total, and the functions share the rest. */
static void compare_all(struct diff *diff)
{
	const struct call_tree *trees = diff->matching.trees;
	const struct function *before = trees[BEFORE].functions.items;
	const struct function *after = trees[AFTER].functions.items;
	size_t count = trees[BEFORE].functions.count, running = 0;

	diff->total = diff_compare(diff, total_of(diff, BEFORE), total_of(diff, AFTER),
				   FALSE_ALARM_RATE / 2);
	for (size_t i = 0; i < count; i++)
		running += before[i].self.count || after[i].self.count;
	for (size_t i = 0; i < count; i++)
		vec_push(&diff->functions,
			 {after[i].name, after[i].module,
			  diff_compare(diff, before[i].self, after[i].self,
				       FALSE_ALARM_RATE / 2 / (double)(running ?: 1)),
			  diff_compare(diff, before[i].total, after[i].total,
				       FALSE_ALARM_RATE / 2 / (double)count)});
	set_unmatched_apart(diff);
	vec_sort(&diff->functions, compare_changes);
}

bool diff_init(struct diff *diff, const struct diff_input inputs[SIDE_COUNT],
	       struct diff_options options, struct error *error)
{
	*diff = (struct diff){{inputs[BEFORE], inputs[AFTER]}, options};
	diff->is_timed = has_times(diff, BEFORE) && has_times(diff, AFTER);
	if (options.normalization == NORMALIZE_DEFAULT)
		diff->options.normalization = default_normalization(diff);
	if (!find_scale(diff, error))
		return false;
	for (enum side side = 0; side < SIDE_COUNT; side++)
		diff->per_sample[side] = sample_size(diff, side) ?: sample_size(diff, !side) ?: 1;
	diff->per_sample[AFTER] *= diff->scale;
	warn_of_inputs(diff);
	matching_init(&diff->matching, (const struct results *const[]){inputs[BEFORE].results,
								       inputs[AFTER].results});
	compare_all(diff);
	return true;
}

void diff_deinit(struct diff *diff)
{
	vec_for_each(warning, &diff->warnings)
		free(*warning);
	vec_deinit(&diff->warnings);
	vec_deinit(&diff->functions);
	matching_deinit(&diff->matching);
}

bool diff_exceeds_threshold(const struct diff *diff, const struct change *change)
{
	return diff->options.has_threshold && change->verdict == VERDICT_WORSE &&
	       growth_of(change) > diff->options.threshold * diff->total.before;
}

bool diff_fails(const struct diff *diff)
{
	vec_for_each(function, &diff->functions)
		if (diff_exceeds_threshold(diff, &function->self))
			return true;
	return diff_exceeds_threshold(diff, &diff->total);
}
