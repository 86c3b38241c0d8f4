#include "analysis/caveats.h"

#include <math.h>

#include "analysis/lower_bounds.h"

#define SATURATED_SHARE 0.25 /* of the samples: one full thread can hold up several others */
#define FULL_THREAD 0.1	     /* how far its time may be from the run's duration */
#define SAME_DURATION 0.01

void add_caveat(struct diff *diff, enum caveat_effect effect, char *text)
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
			   xasprintf("the command of %s ended with %s, so it may not have done all "
				     "its work; record a run that exits with 0",
				     input->name, status));
	else if (command_was_stopped(run) && is_whole_command(&diff->inputs[!side].results->run) &&
		 diff->options.normalization != NORMALIZE_PER)
		add_caveat(
			diff, PREVENTS_ANY_VERDICT,
			xasprintf("the command of %s %s%s, and that of %s ran to its end; record "
				  "both alike",
				  input->name,
				  run->command_ran_on ? "outlasted the recording"
						      : "was stopped, with ",
				  run->command_ran_on ? "" : status, diff->inputs[!side].name));
}

static void check_losses(struct diff *diff, enum side side)
{
	const struct diff_input *input = &diff->inputs[side];
	const struct results *results = input->results;
	enum normalization normalization = diff->options.normalization;
	auto_free char *gaps = summarize_losses(results);
	bool is_short =
		type_is_lower_bound(results) ||
		(normalization == NORMALIZE_PER && feature_is_lower_bound(results, diff->counter));
	/* What is too low can still be too high, unless the loss also raised the scale. */
	bool is_floor = side == AFTER &&
			(normalization == NORMALIZE_NONE || normalization == NORMALIZE_TIME);

	if (!gaps)
		return;
	if (!is_short) {
		vec_push(&diff->warnings, xasprintf("%s is incomplete: %s", input->name, gaps));
		return;
	}
	add_caveat(
		diff, is_floor ? PREVENTS_PASS : PREVENTS_ANY_VERDICT,
		xasprintf("%s is incomplete, so its figures may be too low: %s; %s", input->name,
			  gaps,
			  results->quality.lost[LOSS_STRAY_LINE]
				  ? "mend or delete its stray lines"
				  : "record it again, so that 'profbpf report' says that nothing "
				    "was lost"));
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

bool has_exact_calls(const struct diff *diff, const char *name)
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
		add_caveat(
			diff, PREVENTS_PASS,
			xasprintf("both sides are saturated: they take all the CPU that they can "
				  "get, so slower code does less work in the same time; %s",
				  advice));
	else if (fabs((double)run_duration(&after->run) - duration) < SAME_DURATION * duration)
		vec_push(
			&diff->warnings,
			xasprintf("both sides are saturated, and took equally long. If the command "
				  "runs for a set time, slower code only does less work; then %s",
				  advice));
}

void check_inputs(struct diff *diff)
{
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		const struct diff_input *input = &diff->inputs[side];

		check_command(diff, side);
		check_losses(diff, side);
		if (diff->calls[side].is_estimated)
			add_caveat(diff, PREVENTS_ANY_VERDICT,
				   xasprintf("the calls of %s are estimates; record it with "
					     "--max-overhead off",
					     input->name));
	}
	check_saturation(diff);
}
