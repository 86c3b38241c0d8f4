/*
 * Why two inputs cannot show whether things got worse, and the verdict of --fail-above.
 *
 * To fail, a growth must be above the threshold, and surely above 0. In the same way, to pass it
 * must be within the threshold, and surely below SURE_MARGIN times that.
 */
#include <math.h>

#include "analysis/diff.h"
#include "analysis/lower_bounds.h"

#define SATURATED_SHARE 0.25 /* of the samples: one full thread can hold up several others */
#define FULL_THREAD 0.1	     /* how far its time may be from the run's duration */
#define SAME_DURATION 0.01
#define LEAST_TOLERANCE 0.01  /* no number of samples rules out all growth */
#define SURE_DEVIATIONS 1.645 /* 95%, on one side */
/* A rerun will mostly be conclusive if it puts so many between a growth and its limit. */
#define SETTLING_DEVIATIONS 4
#define SURE_MARGIN 3 /* times the threshold: a pass has ruled out so much growth */
#define MAX_OCCUPANCY 0.9

enum caveat_effect { PREVENTS_PASS, PREVENTS_ANY_VERDICT };

/* The caveat is formatted as by printf. */
#define add_caveat(diff, effect, ...) push_caveat(diff, effect, xasprintf(__VA_ARGS__))

static void push_caveat(struct diff *diff, enum caveat_effect effect, char *text)
{
	vec_push(&diff->caveats, text);
	diff->prevents_failure |= effect == PREVENTS_ANY_VERDICT;
}

static void check_command(struct diff *diff, enum side side)
{
	const struct diff_input *input = &diff->inputs[side];
	const struct run *run = &input->results->run;
	auto_free char *status = describe_exit_status(run);

	if (command_has_failed(run))
		add_caveat(diff, PREVENTS_ANY_VERDICT,
			   "the command of %s ended with %s, so it may not have done all "
			   "its work; record a run that exits with 0",
			   input->name, status);
	else if (command_was_stopped(run) && is_whole_command(&diff->inputs[!side].results->run) &&
		 diff->options.normalization != NORMALIZE_PER)
		add_caveat(diff, PREVENTS_ANY_VERDICT,
			   "the command of %s %s%s, and that of %s ran to its end; record "
			   "both alike",
			   input->name,
			   run->command_ran_on ? "outlasted the recording" : "was stopped, with ",
			   run->command_ran_on ? "" : status, diff->inputs[!side].name);
}

static void check_losses(struct diff *diff, enum side side)
{
	const struct diff_input *input = &diff->inputs[side];
	const struct results *results = input->results;
	enum normalization normalization = diff->options.normalization;
	auto_free char *losses = summarize_losses(results);
	bool is_lower_bound =
		type_is_lower_bound(results) ||
		(normalization == NORMALIZE_PER && feature_is_lower_bound(results, diff->counter));
	/* What is too low can still be too high, unless the loss also raised the scale. */
	bool is_floor = side == AFTER &&
			(normalization == NORMALIZE_NONE || normalization == NORMALIZE_TIME);

	if (losses && is_lower_bound)
		add_caveat(diff, is_floor ? PREVENTS_PASS : PREVENTS_ANY_VERDICT,
			   "%s is incomplete, so its figures may be too low: %s; %s", input->name,
			   losses,
			   results->quality.lost[LOSS_STRAY_LINE]
				   ? "mend or delete its stray lines"
				   : "record it again, so that 'profbpf report' says that nothing "
				     "was lost");
	else if (losses)
		diff_warn(diff, "%s is incomplete: %s", input->name, losses);
}

/* For files whose samples do not say. */
static double time_of_full_threads(const struct results *results)
{
	auto_free double *times = xcalloc(results->tasks.threads.count + 1, sizeof(*times));
	double duration = (double)run_duration(&results->run), sum = 0;

	vec_for_each(entry, &results->samples.entries)
		times[entry->thread] += (double)entry->weight.amount;
	for (size_t i = 0; i < results->tasks.threads.count; i++)
		sum += fabs(times[i] - duration) <= FULL_THREAD * duration ? times[i] : 0;
	return sum;
}

static bool is_saturated(const struct results *results)
{
	struct weight total = results->samples.total;

	return (double)results->quality.saturated > SATURATED_SHARE * (double)total.count ||
	       time_of_full_threads(results) > SATURATED_SHARE * (double)total.amount;
}

/* On both sides. */
static bool has_exact_calls(const struct diff *diff, const char *name)
{
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		struct call_count count = diff_count_calls(diff, side, name);

		if (!count.calls || count.is_partial || count.is_estimated)
			return false;
	}
	return true;
}

static char *advise_per(const struct diff *diff)
{
	const char *name = diff_costliest_call(diff, BEFORE);

	if (name && has_exact_calls(diff, name))
		return xasprintf("compare the cost of a call, as with --per '%s'", name);
	return xasprintf("record both with %s FUNCTION --max-overhead off, for one that each "
			 "request calls, and compare them with --per FUNCTION",
			 diff->counter->summarizer->option);
}

static void check_saturation(struct diff *diff)
{
	const struct results *before = diff->inputs[BEFORE].results;
	const struct results *after = diff->inputs[AFTER].results;
	enum normalization normalization = diff->options.normalization;

	if (normalization == NORMALIZE_PER || normalization == NORMALIZE_SHARE ||
	    diff_weight(diff)->is_gauge || !is_saturated(before) || !is_saturated(after))
		return;

	auto_free char *advice = advise_per(diff);
	double duration = (double)run_duration(&before->run);

	diff->is_saturated = normalization == NORMALIZE_TIME || !is_whole_command(&before->run) ||
			     !is_whole_command(&after->run);
	if (diff->is_saturated)
		add_caveat(diff, PREVENTS_PASS,
			   "both sides are saturated: they take all the CPU that they can "
			   "get, so slower code does less work in the same time; %s",
			   advice);
	else if (fabs((double)run_duration(&after->run) - duration) < SAME_DURATION * duration)
		diff_warn(diff,
			  "both sides are saturated, and took equally long. If the command "
			  "runs for a set time, slower code only does less work; then %s",
			  advice);
}

void check_inputs(struct diff *diff)
{
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		check_command(diff, side);
		check_losses(diff, side);
		if (diff->calls[side].is_estimated)
			add_caveat(diff, PREVENTS_ANY_VERDICT,
				   "the calls of %s are estimates; record it with "
				   "--max-overhead off",
				   diff->inputs[side].name);
	}
	check_saturation(diff);
}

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
	return exceeds(diff, &diff->total, whole) ||
	       vec_find(function, &diff->functions, exceeds(diff, &function->self, whole));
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
	deviation = deviation_of(diff, change);
	return fmax(pow(SETTLING_DEVIATIONS * deviation / (SURE_MARGIN * allowed), 2), 2);
}

static void add_too_few_samples(struct diff *diff, const char *name, const struct change *change)
{
	double whole = diff->total.before / 100;
	u64 factor = (u64)fmin(ceil(shortfall_of(diff, change)), 1e9);
	const char *of = change == &diff->total ? "" : " of the earlier total";
	auto_free char *finding = NULL;

	if (!whole)
		finding = xasprintf("%s is new", name);
	else if (growth_of(change) > tolerance_of(diff) * diff->total.before)
		finding = xasprintf("%s grew by %.1f%%%s, which sampling noise could explain", name,
				    growth_of(change) / whole, of);
	else
		finding = xasprintf("%s could have grown by %.0f%%%s", name,
				    most_growth_of(diff, change) / whole, of);
	add_caveat(diff, PREVENTS_PASS,
		   "there are too few samples: %s; about %s times as many would settle "
		   "it, so run longer%s",
		   finding, format_count(factor).text,
		   weighs_samples(diff_weight(diff)) ? ", or raise -F" : "");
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
static void check_emptiness(struct diff *diff, const struct diff_input *input)
{
	if (weighs_samples(diff_weight(diff)) && !input->results->samples.total.count &&
	    !command_has_failed(&input->results->run))
		add_caveat(diff, PREVENTS_PASS,
			   "nothing was measured in %s; check the selection, or record a "
			   "target that has work to do",
			   input->name);
}

/* A server whose clients wait for its replies does less when it is slower, even if it idles. */
static void check_work(struct diff *diff)
{
	const char *name = diff_costliest_call(diff, BEFORE);

	if (diff->options.normalization != NORMALIZE_TIME || !name || !has_exact_calls(diff, name))
		return;

	double work = (double)diff_count_calls(diff, AFTER, name).calls * diff->scales[AFTER] /
		      (double)diff_count_calls(diff, BEFORE, name).calls;
	double allowed = 1 + tolerance_of(diff);

	if (work * allowed < 1 && diff->total.after > diff->total.before * work * allowed)
		add_caveat(diff, PREVENTS_PASS,
			   "the later side did less work, with %.0f%% fewer calls of %s a "
			   "second; compare the cost of a call, with --per '%s'",
			   100 * (1 - work), name, name);
}

/* At each end of a range, a call may have done its work on the other side. */
static void check_call_count(struct diff *diff, enum side side)
{
	const struct diff_input *input = &diff->inputs[side];
	u64 needed = (u64)ceil(2 / tolerance_of(diff));

	if (diff->options.per && !is_whole_command(&input->results->run) &&
	    diff->calls[side].calls < needed)
		add_caveat(diff, PREVENTS_ANY_VERDICT,
			   "%s has too few calls of %s, as one more or less would decide; "
			   "record at least %" PRIu64,
			   input->name, diff->options.per, needed);
}

/* Their cost is in the samples, and so makes the same growth a smaller part of the total. */
static void check_probes(struct diff *diff)
{
	double overhead = probe_overhead(&diff->inputs[BEFORE].results->probe_costs);

	if (weighs_samples(diff_weight(diff)) &&
	    any_exceeds(diff, diff->total.before * (1 - overhead)))
		add_caveat(diff, PREVENTS_PASS,
			   "probes took %.0f%% of the time of %s, and without that the growth "
			   "is above the threshold; trace only what is called less often",
			   100 * overhead, diff->inputs[BEFORE].name);
}

void apply_threshold(struct diff *diff)
{
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		check_call_count(diff, side);
		check_emptiness(diff, &diff->inputs[side]);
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
