#include "analysis/diff.h"

#include <math.h>

#include "analysis/section.h"

#define LEAST_PERIOD 10000
#define LEAST_DISTINCT_COUNTS 5

const char *const normalization_names[] = {[NORMALIZE_NONE] = "none",
					   [NORMALIZE_TIME] = "time",
					   [NORMALIZE_SHARE] = "share",
					   [NORMALIZE_PER] = "per"};

const char *const verdict_names[] = {[VERDICT_NOISE] = "noise",
				     [VERDICT_WORSE] = "worse",
				     [VERDICT_BETTER] = "better",
				     [VERDICT_UNMATCHED] = "unmatched",
				     [VERDICT_INCONCLUSIVE] = "inconclusive"};

struct call_count diff_count_calls(const struct diff *diff, enum side side, const char *pattern)
{
	return diff->counter->analyzer->count_calls(diff->inputs[side].results, pattern);
}

const char *diff_costliest_call(const struct diff *diff, enum side side)
{
	return diff->counter->analyzer->costliest_call(diff->inputs[side].results);
}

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
	const struct run *before = &diff->inputs[BEFORE].results->run;
	const struct run *after = &diff->inputs[AFTER].results->run;

	if (diff->options.per)
		return NORMALIZE_PER;
	/* What is alive at the end does not grow with the duration. */
	if (diff_weight(diff)->is_gauge)
		return NORMALIZE_NONE;
	if (before->is_command && after->is_command &&
	    (is_whole_command(before) || is_whole_command(after)))
		return NORMALIZE_NONE;
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		if (has_times(diff, side) || !total_of(diff, !side).amount)
			continue;
		diff_warn(diff,
			  "%s has no times, so shares are compared; to compare times, "
			  "give its rate with -F HZ",
			  diff->inputs[side].name);
		return NORMALIZE_SHARE;
	}
	if (!input_without_duration(diff))
		return NORMALIZE_TIME;
	diff_warn(diff,
		  "%s has no duration, so nothing is scaled; if the runs were not alike, "
		  "use --normalize share",
		  input_without_duration(diff));
	return NORMALIZE_NONE;
}

static bool check_calls(const struct diff *diff, enum side side, struct error *error)
{
	const struct diff_input *input = &diff->inputs[side];
	const char *per = diff->options.per, *other = diff_costliest_call(diff, side);
	auto_free char *status = describe_exit_status(&input->results->run);

	if (diff->calls[side].is_partial)
		return error_set(
			error,
			"%s has only some calls of %s, as it was too hot to trace; record "
			"it with --max-overhead off, or trace one that is called less often",
			input->name, per);
	if (diff->calls[side].calls)
		return true;
	if (command_has_failed(&input->results->run))
		return error_set(error,
				 "%s has no calls of %s, and its command ended with %s; record a "
				 "run that exits with 0",
				 input->name, per, status);
	return error_set(error, "%s has no calls of %s%s%s; record it with %s '%s'", input->name,
			 per, other ? ", but has some of " : "", other ?: "",
			 diff->counter->summarizer->option, per);
}

static bool divide_by_calls(struct diff *diff, struct error *error)
{
	for (enum side side = 0; side < SIDE_COUNT; side++)
		diff->calls[side] = diff_count_calls(diff, side, diff->options.per);
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		const struct run *run = &diff->inputs[side].results->run;

		diff->scales[side] = 1 / (double)(diff->calls[side].calls ?: 1);
		if (check_calls(diff, side, error))
			continue;
		/* Otherwise the name is wrong, or it was never traced. */
		if (diff->options.has_threshold &&
		    (diff->calls[side].is_partial || command_has_failed(run) ||
		     (run_has_traces(run) && diff->calls[!side].calls)))
			diff->outcome = OUTCOME_INCONCLUSIVE;
		return false;
	}
	return true;
}

static bool find_scale(struct diff *diff, struct error *error)
{
	enum normalization normalization = diff->options.normalization;
	double sizes[SIDE_COUNT] = {1, 1};

	if (normalization == NORMALIZE_PER)
		return divide_by_calls(diff, error);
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
	diff->scales[BEFORE] = 1;
	diff->scales[AFTER] = sizes[BEFORE] / sizes[AFTER];
	return true;
}

/* Some folded files, such as perf's, hold each sample's period. That divides all their counts. */
static u64 counts_in_a_sample(const struct results *results)
{
	auto_map struct map distinct = {0};
	u64 divisor = 0;

	if (!results->run.lacks_timeline)
		return 1;
	vec_for_each(entry, &results->samples.entries) {
		if (distinct.count < LEAST_DISTINCT_COUNTS)
			map_put(&distinct, entry->weight.count, 1);
		for (u64 rest = entry->weight.count; rest;) {
			u64 next = divisor % rest;

			divisor = rest;
			rest = next;
		}
	}
	return distinct.count == LEAST_DISTINCT_COUNTS && divisor >= LEAST_PERIOD ? divisor : 1;
}

/* Before scaling. 0 if it is not known. */
static double sample_size(const struct diff *diff, enum side side)
{
	const struct results *results = diff->inputs[side].results;
	struct weight total = total_of(diff, side);
	u32 frequency = results->run.frequency_hz;

	if (diff_weight(diff)->resolution)
		return diff_weight(diff)->resolution(results);
	if (total.count)
		return figure_of(diff, total) / (double)total.count *
		       (double)counts_in_a_sample(results);
	return diff->is_timed && frequency ? (double)NS_PER_SECOND / frequency : 0;
}

static void warn_of_inputs(struct diff *diff)
{
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		const char *name = diff->inputs[side].name;
		const struct results *results = diff->inputs[side].results;
		auto_free char *scaling = describe_idle_intervals(&results->run);

		if (scaling)
			diff_warn(diff, "%s: %s", name, scaling);
		vec_for_each(note, &results->quality.notes)
			diff_warn(diff, "%s: %s", name, catalog_string(&results->catalog, *note));
		if (overhead_is_notable(&results->probe_costs) && diff_weight(diff)->is_time)
			diff_warn(diff,
				  "%s: probes took %.0f%% of its CPU time, which the "
				  "figures include",
				  name, 100 * probe_overhead(&results->probe_costs));
		if (!total_of(diff, side).count)
			diff_warn(diff, "%s has no samples", name);
		if (!has_times(diff, side) && total_of(diff, !side).amount &&
		    diff->options.normalization != NORMALIZE_SHARE)
			diff_warn(diff,
				  "%s has no times, so samples are compared, which is "
				  "right only if both had the same frequency",
				  name);
	}
}

static double deviance_term(double seen, double expected)
{
	return seen > 0 ? seen * log(seen / expected) : 0;
}

/*
 * The counts are taken as Poisson. Given their sum, each sample then falls to one side or the other
 * as a coin would, weighted by how densely each side was sampled, so this is a binomial tail. The
 * normal tail at the root of the deviance, taken one sample short, is never below the exact one.
 */
double chance_of_excess(struct estimate larger, struct estimate smaller)
{
	double count = larger.value / larger.per_sample;
	double all = count + smaller.value / smaller.per_sample;
	double odds = smaller.per_sample / (smaller.per_sample + larger.per_sample);
	double seen = count - 1;

	if (seen <= all * odds)
		return 1;

	double half_deviance =
		deviance_term(seen, all * odds) + deviance_term(all - seen, all * (1 - odds));

	return erfc(sqrt(fmax(half_deviance, 0))) / 2;
}

enum verdict diff_verdict(const struct diff *diff, double before, double after, double alarm_rate)
{
	struct estimate earlier = {before, diff->per_sample[BEFORE]};
	struct estimate later = {after, diff->per_sample[AFTER]};

	if (chance_of_excess(later, earlier) < alarm_rate)
		return VERDICT_WORSE;
	return chance_of_excess(earlier, later) < alarm_rate ? VERDICT_BETTER : VERDICT_NOISE;
}

struct change diff_compare(const struct diff *diff, struct weight before, struct weight after,
			   double alarm_rate)
{
	struct change change = {figure_of(diff, before) * diff->scales[BEFORE],
				figure_of(diff, after) * diff->scales[AFTER]};

	change.verdict = diff_verdict(diff, change.before, change.after, alarm_rate);
	return change;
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

	double self_rate = FALSE_ALARM_RATE / 2 / (double)(running ?: 1);
	double total_rate = FALSE_ALARM_RATE / 2 / (double)(count ?: 1);

	for (size_t i = 0; i < count; i++)
		vec_push(&diff->functions,
			 {after[i].name, after[i].module,
			  diff_compare(diff, before[i].self, after[i].self, self_rate),
			  diff_compare(diff, before[i].total, after[i].total, total_rate)});
	allow_for_stripping(diff);
	allow_for_inlining(diff, self_rate);
	vec_sort(&diff->functions, compare_changes);
}

bool diff_init(struct diff *diff, const struct diff_input inputs[SIDE_COUNT],
	       struct diff_options options, struct error *error)
{
	*diff = (struct diff){{inputs[BEFORE], inputs[AFTER]}, options};
	for_each_feature(feature)
		if (feature->analyzer && feature->analyzer->count_calls)
			diff->counter = feature;
	diff->is_timed = has_times(diff, BEFORE) && has_times(diff, AFTER);
	if (options.normalization == NORMALIZE_DEFAULT)
		diff->options.normalization = default_normalization(diff);
	if (!find_scale(diff, error))
		return false;
	for (enum side side = 0; side < SIDE_COUNT; side++)
		diff->per_sample[side] = (sample_size(diff, side) ?: sample_size(diff, !side) ?: 1) * diff->scales[side];
	check_inputs(diff);
	warn_of_inputs(diff);
	matching_init(&diff->matching, inputs[BEFORE].results, inputs[AFTER].results);
	compare_all(diff);
	if (diff->prevents_failure || diff->is_saturated ||
	    (diff->caveats.count && diff->total.verdict != VERDICT_WORSE))
		diff->total.verdict = VERDICT_INCONCLUSIVE;
	if (options.has_threshold)
		apply_threshold(diff);
	return true;
}

void diff_deinit(struct diff *diff)
{
	vec_free_all(&diff->warnings);
	vec_free_all(&diff->caveats);
	vec_deinit(&diff->functions);
	matching_deinit(&diff->matching);
}
