#include "analysis/facts.h"

#include <math.h>

#include "analysis/lower_bounds.h"

void add_fact(fact_list *list, const char *key, enum fact_type type, union cell value)
{
	vec_push(list, {key, type, value});
}

void add_number_fact(fact_list *list, const char *key, u64 number)
{
	add_fact(list, key, FACT_NUMBER, (union cell){.number = number});
}

void add_flag_fact(fact_list *list, const char *key, bool flag)
{
	add_fact(list, key, FACT_FLAG, (union cell){.number = flag});
}

void add_text_fact(fact_list *list, const char *key, const char *text)
{
	add_fact(list, key, FACT_TEXT, (union cell){text});
}

void add_stack_ends_fact(fact_list *list, const char *key, const u64 ends[STACK_END_LIMIT])
{
	add_bracket(list, key, FACT_OBJECT);
	for (enum stack_end end = 0; end < STACK_END_LIMIT; end++)
		if (end != STACK_COMPLETE && end != STACK_END_UNKNOWN && ends[end])
			add_number_fact(list, stack_end_name(end)->key, ends[end]);
	add_bracket(list, NULL, FACT_OBJECT_END);
}

static void add_names(fact_list *list, const char *key, name_list names)
{
	add_bracket(list, key, FACT_LIST);
	vec_for_each(name, &names)
		add_text_fact(list, NULL, *name);
	add_bracket(list, NULL, FACT_LIST_END);
	vec_deinit(&names);
}

static void add_accuracy(fact_list *list, const struct results *results)
{
	const struct run *run = &results->run;

	add_number_fact(list, "lost_events", results_lost(results));
	add_flag_fact(list, "truncated", run->truncated);
	add_names(list, "estimated", list_estimates(results));
	add_names(list, "lower_bounds", list_lower_bounds(results));
	if (!run->rested_ns)
		return;
	add_number_fact(list, "sampled_ns",
			run_duration(run) - min_u64(run_duration(run), run->rested_ns));
	add_fact(list, "scale", FACT_REAL, (union cell){.real = run_scale(run)});
}

static void add_target(fact_list *list, const struct results *results)
{
	const struct catalog *catalog = &results->catalog;
	const struct run *run = &results->run;

	add_text_fact(list, "type", results_type_name(results)->key);
	add_text_fact(list, "target", catalog_string_or_null(catalog, run->target));
	add_number_fact(list, "exit_status", if_known(run->has_exit_status, run->exit_status));
	add_text_fact(list, "host", catalog_string_or_null(catalog, run->host));
	add_text_fact(list, "kernel", catalog_string_or_null(catalog, run->kernel));
	add_text_fact(list, "event", catalog_string_or_null(catalog, run->sampler));
}

static void add_probes(fact_list *list, const struct results *results)
{
	const struct probe_costs *costs = &results->calls.costs;

	add_bracket(list, "probes", FACT_OBJECT);
	add_number_fact(list, "hits", costs->hits);
	add_number_fact(list, "cost_ns", costs->cost_ns);
	add_fact(list, "overhead", FACT_REAL, (union cell){.real = probe_overhead(costs)});
	add_fact(list, "slowdown", FACT_REAL, (union cell){.real = probe_slowdown(costs) ?: NAN});
	add_flag_fact(list, "slowdown_is_lower_bound", slowdown_is_lower_bound(costs));
	add_bracket(list, "taken_off", FACT_LIST);
	vec_for_each(row, &results->calls.rows)
		if (row->is_taken_off)
			add_text_fact(list, NULL,
				      frame_name(&results->catalog,
						 catalog_frame(&results->catalog, row->frame)));
	add_bracket(list, NULL, FACT_LIST_END);
	add_number_fact(list, "on_ns", costs->on_ns);
	add_number_fact(list, "off_ns", costs->off_ns);
	add_bracket(list, NULL, FACT_OBJECT_END);
}

static void add_losses(fact_list *list, const struct results *results)
{
	const struct quality *quality = &results->quality;
	blind_spot_list spots = find_blind_spots(results);

	add_bracket(list, "lost", FACT_OBJECT);
	for (enum loss_cause cause = 0; cause < LOSS_CAUSE_LIMIT; cause++)
		if (quality->lost[cause])
			add_number_fact(list, loss_cause_name(cause)->key, quality->lost[cause]);
	if (stacks_without_callers(results))
		add_number_fact(list, "outer_frames", stacks_without_callers(results));
	vec_for_each(spot, &spots)
		add_number_fact(list, spot->key, spot->amount);
	add_bracket(list, NULL, FACT_OBJECT_END);
	vec_deinit(&spots);

	add_bracket(list, "notes", FACT_LIST);
	vec_for_each(note, &quality->notes)
		add_text_fact(list, NULL, catalog_string(&results->catalog, *note));
	add_bracket(list, NULL, FACT_LIST_END);
}

void facts_init(struct facts *facts, const struct results *results)
{
	const struct run *run = &results->run;
	fact_list *groups = facts->groups, *first = &groups[FACTS_OF_SAMPLES];

	*facts = (struct facts){.start_time = format_utc(run->start_time)};
	add_text_fact(first, "start_time", run->start_time ? facts->start_time.text : NULL);
	add_number_fact(first, "duration_ns",
			if_known(run->end_time && !run->lacks_duration, run_duration(run)));
	add_number_fact(first, "frequency_hz", run->frequency_hz ?: UNKNOWN_NUMBER);
	for_each_summarizer(feature, summarizer)
		if (summarizer->list_facts)
			summarizer->list_facts(results, facts);
	add_accuracy(first, results);
	add_target(&groups[FACTS_OF_TOTALS], results);
	if (run->has_gaps || run->skipped_ns)
		add_number_fact(&groups[FACTS_OF_DETAILS], "skipped_ns", run->skipped_ns);
	if (results->quality.is_streamed)
		add_number_fact(&groups[FACTS_OF_DETAILS], "missed_by_stream",
				results->quality.missed_by_stream);
	if (results->calls.costs.target_ns)
		add_probes(&groups[FACTS_OF_DETAILS], results);
	add_number_fact(&groups[FACTS_OF_QUALITY], "damaged_batches", run->damaged_batches);
	add_losses(&groups[FACTS_OF_LOSSES], results);
}

void facts_deinit(struct facts *facts)
{
	for (enum fact_group group = 0; group < FACT_GROUP_LIMIT; group++)
		vec_deinit(&facts->groups[group]);
}

const struct fact *find_fact(const struct facts *facts, const char *key)
{
	for (enum fact_group group = 0; group < FACT_GROUP_LIMIT; group++)
		vec_for_each(fact, &facts->groups[group])
			if (fact->key && !strcmp(fact->key, key))
				return fact;
	abort();
}
