/* A comparison for scripts. docs/diff.md lists the keys. */
#include <math.h>

#include "analysis/diff.h"
#include "analysis/facts.h"
#include "output/diff_formats.h"
#include "output/json/fields.h"

#define DIFF_VERSION 1

static void double_member(struct json *json, const char *key, double value)
{
	json_string(json, key);
	json_double(json, value);
}

static void write_input(struct json *json, const char *key, const struct diff_input *input,
			u64 calls)
{
	static const char *const shared[] = {"frequency_hz", "samples",		"cpu_ns",
					     "lost_events",  "damaged_batches", "truncated",
					     "exit_status"};
	u64 duration = run_duration(&input->results->run);
	struct facts facts;

	facts_init(&facts, input->results);
	json_begin_object(json, key);
	json_string_member(json, "name", input->name);
	json_field(json, NULL, find_fact(&facts, "start_time"));
	json_known_member(json, "duration_ns", duration, duration);
	for (size_t i = 0; i < ARRAY_SIZE(shared); i++)
		json_field(json, NULL, find_fact(&facts, shared[i]));
	facts_deinit(&facts);
	json_known_member(json, "calls", calls, calls);
	json_end_object(json);
}

static void write_figure(struct json *json, const struct diff *diff, const char *key, double figure)
{
	if (has_fractions(diff))
		double_member(json, key, figure);
	else
		json_uint_member(json, key, round_figure(figure));
}

static void write_change(struct json *json, const struct diff *diff, const char *key,
			 const struct change *change)
{
	json_begin_object(json, key);
	write_figure(json, diff, "before", change->before);
	write_figure(json, diff, "after", change->after);
	double_member(json, "growth", growth_of(change) / diff->total.before);
	json_string_member(json, "verdict", verdict_names[change->verdict]);
	json_end_object(json);
}

static void write_function(struct json *json, const struct diff *diff,
			   const struct function_change *function)
{
	json_begin_object(json, NULL);
	json_string_member(json, "name", function->name);
	json_string_member(json, "module", *function->module ? function->module : NULL);
	write_change(json, diff, "self", &function->self);
	write_change(json, diff, "total", &function->total);
	json_bool_member(json, "failed", diff_exceeds_threshold(diff, &function->self));
	json_end_object(json);
}

void print_diff_json(FILE *out, const struct diff *diff, struct diff_layout layout)
{
	struct json json;

	json_init(&json, out, true);
	json_begin_object(&json, NULL);
	json_uint_member(&json, "version", DIFF_VERSION);
	write_input(&json, "before", &diff->inputs[BEFORE], diff->calls[BEFORE].calls);
	write_input(&json, "after", &diff->inputs[AFTER], diff->calls[AFTER].calls);
	json_string_member(&json, "type", diff_weight(diff)->key);
	json_string_member(&json, "normalize", normalization_names[diff->options.normalization]);
	json_string_member(&json, "per", diff->options.per);
	double_member(&json, "scale", diff->scales[AFTER] / diff->scales[BEFORE]);
	json_string_member(&json, "unit", diff_unit(diff));
	double_member(&json, "fail_above",
		      diff->options.has_threshold ? diff->options.threshold : NAN);
	json_bool_member(&json, "failed", diff->outcome == OUTCOME_FAILED);
	json_bool_member(&json, "inconclusive", diff->outcome == OUTCOME_INCONCLUSIVE);

	json_begin_array(&json, "doubts");
	vec_for_each(caveat, &diff->caveats)
		json_string(&json, *caveat);
	json_end_array(&json);

	json_begin_array(&json, "notes");
	vec_for_each(caveat, &diff->caveats)
		json_string(&json, *caveat);
	vec_for_each(warning, &diff->warnings)
		json_string(&json, *warning);
	json_end_array(&json);

	write_change(&json, diff, "total", &diff->total);
	json_begin_array(&json, "functions");
	for (size_t i = 0; i < min_u64(diff->functions.count, layout.top ?: SIZE_MAX); i++)
		write_function(&json, diff, &diff->functions.items[i]);
	json_end_array(&json);
	json_end_object(&json);
	json_deinit(&json);
}
