#include "analysis/threshold.h"

#include <math.h>

#include "analysis/caveats.h"

#define LEAST_TOLERANCE 0.01  /* no number of samples rules out all growth */
#define SURE_DEVIATIONS 1.645 /* 95%, on one side */
/* With so many between a growth and what it is to be told from, another try will mostly settle. */
#define SETTLING_DEVIATIONS 4
#define SURE_MARGIN 3 /* times the threshold: a pass has ruled out so much growth */
#define MAX_OCCUPANCY 0.9

static double tolerance_of(const struct diff *diff)
{
	return fmax(diff->options.threshold, LEAST_TOLERANCE);
}

/* Where both sides are saturated, one that was only given more of the CPU is no worse. */
static double own_growth_of(const struct diff *diff, const struct change *change)
{
	double cpu_ratio = diff->is_saturated && diff->total.before
				   ? fmax(diff->total.after / diff->total.before, 1)
				   : 1;

	return change->after / cpu_ratio - change->before - change->moved;
}

static bool exceeds(const struct diff *diff, const struct change *change, double whole)
{
	return change->verdict == VERDICT_WORSE &&
	       own_growth_of(diff, change) > diff->options.threshold * whole;
}

bool diff_exceeds_threshold(const struct diff *diff, const struct change *change)
{
	return diff->options.has_threshold && !diff->prevents_failure &&
	       exceeds(diff, change, diff->total.before);
}

static bool any_exceeds(const struct diff *diff, double whole)
{
	vec_for_each(function, &diff->functions)
		if (exceeds(diff, &function->self, whole))
			return true;
	return exceeds(diff, &diff->total, whole);
}

/*
 * A CPU is sampled a set number of times, and each time finds a thread in this code or not. So the
 * count is binomial, and varies the less, the more of its threads' time the code takes.
 */
static double variance_of(const struct diff *diff, enum side side, double figure)
{
	const struct results *results = diff->inputs[side].results;
	double room = (double)run_duration(&results->run) * (double)results->tasks.threads.count *
		      diff->scales[side];
	bool is_binomial = weighs_samples(diff_weight(diff)) && diff->is_timed && room &&
			   !results->run.lacks_timeline;

	return diff->per_sample[side] * (figure + diff->per_sample[side]) *
	       (is_binomial ? 1 - fmin(figure / room, MAX_OCCUPANCY) : 1);
}

static double deviation_of(const struct diff *diff, const struct change *change)
{
	return sqrt(variance_of(diff, BEFORE, change->before) +
		    variance_of(diff, AFTER, change->after));
}

static double most_growth_of(const struct diff *diff, const struct change *change)
{
	return own_growth_of(diff, change) + SURE_DEVIATIONS * deviation_of(diff, change);
}

/* How many times as many samples it would take to settle a change that does not fail; or 0. */
static double shortfall_of(const struct diff *diff, const struct change *change)
{
	double allowed = tolerance_of(diff) * diff->total.before,
	       growth = own_growth_of(diff, change);
	/* As the test for a failure takes it. */
	double deviation = sqrt(diff->per_sample[BEFORE] * change->before +
				diff->per_sample[AFTER] * change->after);

	if (change->verdict == VERDICT_UNMATCHED)
		return 0;
	if (growth > allowed)
		return fmax(pow(SETTLING_DEVIATIONS * deviation / growth, 2), 2);
	if (!diff->options.threshold || !allowed ||
	    most_growth_of(diff, change) <= SURE_MARGIN * allowed)
		return 0;
	return fmax(
		pow(SETTLING_DEVIATIONS * deviation_of(diff, change) / (SURE_MARGIN * allowed), 2),
		2);
}

static void add_too_few_samples(struct diff *diff, const char *name, const struct change *change)
{
	double whole = diff->total.before / 100;
	u64 factor = (u64)fmin(ceil(shortfall_of(diff, change)), 1e9);
	auto_free char *finding =
		!whole ? xasprintf("%s is new", name)
		: growth_of(change) > tolerance_of(diff) * diff->total.before
			? xasprintf("%s grew by %.1f%%%s, which sampling noise could explain", name,
				    growth_of(change) / whole,
				    change == &diff->total ? "" : " of the earlier total")
			: xasprintf("%s could have grown by %.0f%%%s", name,
				    most_growth_of(diff, change) / whole,
				    change == &diff->total ? "" : " of the earlier total");

	add_caveat(diff, PREVENTS_PASS,
		   xasprintf("there are too few samples: %s; about %s times as many would settle "
			     "it, so run longer%s",
			     finding, format_count(factor).text,
			     weighs_samples(diff_weight(diff)) ? ", or raise -F" : ""));
}

static void check_samples(struct diff *diff)
{
	const struct function_change *worst = NULL;

	if (diff->options.normalization != NORMALIZE_SHARE && shortfall_of(diff, &diff->total)) {
		add_too_few_samples(diff, "the total", &diff->total);
		return;
	}
	vec_for_each(function, &diff->functions)
		if (shortfall_of(diff, &function->self) >
		    (worst ? shortfall_of(diff, &worst->self) : 0))
			worst = function;
	if (worst)
		add_too_few_samples(diff, worst->name, &worst->self);
}

/* To allocate nothing, or never to wait, is a result; to run for no time is not. */
static void check_emptiness(struct diff *diff, enum side side)
{
	const struct diff_input *input = &diff->inputs[side];

	if (weighs_samples(diff_weight(diff)) && !input->results->samples.total.count &&
	    !command_has_failed(&input->results->run))
		add_caveat(diff, PREVENTS_PASS,
			   xasprintf("nothing was measured in %s; check the selection, or record a "
				     "target that has work to do",
				     input->name));
}

/* A server whose clients wait for its replies does less when it is slower, even if it idles. */
static void check_work(struct diff *diff)
{
	const char *name = diff_costliest_call(diff, BEFORE);

	if (diff->options.normalization != NORMALIZE_TIME || !name || !has_exact_calls(diff, name))
		return;

	double calls = (double)diff_count_calls(diff, AFTER, name).calls;
	double work =
		calls * diff->scales[AFTER] / (double)diff_count_calls(diff, BEFORE, name).calls;
	double allowed = 1 + tolerance_of(diff);

	if (work * allowed < 1 && diff->total.after > diff->total.before * work * allowed)
		add_caveat(
			diff, PREVENTS_PASS,
			xasprintf("the later side did less work, with %.0f%% fewer calls of %s a "
				  "second; compare the cost of a call, with --per '%s'",
				  100 * (1 - work), name, name));
}

/* At each end of a range, a call may have done its work on the other side. */
static void check_call_count(struct diff *diff, enum side side)
{
	const struct diff_input *input = &diff->inputs[side];
	u64 needed = (u64)ceil(2 / tolerance_of(diff));

	if (diff->options.per && !is_whole_command(&input->results->run) &&
	    diff->calls[side].calls < needed)
		add_caveat(
			diff, PREVENTS_ANY_VERDICT,
			xasprintf("%s has too few calls of %s, as one more or less would decide; "
				  "record at least %" PRIu64,
				  input->name, diff->options.per, needed));
}

/* Their cost is in the samples, and so makes the same growth a smaller part of the total. */
static void check_probes(struct diff *diff)
{
	const struct results *before = diff->inputs[BEFORE].results;
	double overhead = probe_overhead(&before->probe_costs);

	if (weighs_samples(diff_weight(diff)) &&
	    any_exceeds(diff, diff->total.before * (1 - overhead)))
		add_caveat(
			diff, PREVENTS_PASS,
			xasprintf(
				"probes took %.0f%% of the time of %s, and without that the growth "
				"is above the threshold; trace only what is called less often",
				100 * overhead, diff->inputs[BEFORE].name));
}

void judge_by_threshold(struct diff *diff)
{
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		check_call_count(diff, side);
		check_emptiness(diff, side);
	}
	if (!diff->prevents_failure && any_exceeds(diff, diff->total.before)) {
		diff->outcome = OUTCOME_FAILED;
		return;
	}
	/* More samples of what cannot be compared would settle nothing. */
	if (!diff->caveats.count)
		check_work(diff);
	if (!diff->caveats.count)
		check_probes(diff);
	if (!diff->caveats.count)
		check_samples(diff);
	diff->outcome = diff->caveats.count ? OUTCOME_INCONCLUSIVE : OUTCOME_PASSED;
}
