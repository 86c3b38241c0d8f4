#include "analysis/facts.h"

#include "analysis/lower_bounds.h"

void add_stack_ends_fact(fact_list *list, const char *key, const u64 ends[STACK_END_LIMIT])
{
	ADD_FACTS(list, {key, FIELD_OBJECT});
	for (enum stack_end end = 0; end < STACK_END_LIMIT; end++)
		if (end != STACK_COMPLETE && end != STACK_END_UNKNOWN && ends[end])
			ADD_FACTS(list, number_field(stack_end_name(end)->key, ends[end]));
	ADD_FACTS(list, {NULL, FIELD_OBJECT_END});
}

static void add_names(fact_list *list, const char *key, name_list names)
{
	ADD_FACTS(list, {key, FIELD_LIST});
	vec_for_each(name, &names)
		ADD_FACTS(list, text_field(NULL, *name));
	ADD_FACTS(list, {NULL, FIELD_LIST_END});
	vec_deinit(&names);
}

static void move_facts(fact_list *list, fact_list *more)
{
	vec_for_each(fact, more)
		vec_push(list, *fact);
	vec_deinit(more);
}

static void add_accuracy(fact_list *list, const struct results *results)
{
	const struct run *run = &results->run;
	u64 sampled_ns = run_duration(run) - min_u64(run_duration(run), run->unsampled_ns);

	ADD_FACTS(list, number_field("lost_events", results_lost(results)),
		  flag_field("truncated", run->truncated));
	add_names(list, "estimated", list_estimates(results));
	add_names(list, "lower_bounds", list_lower_bounds(results));
	if (run->unsampled_ns)
		ADD_FACTS(list, number_field("sampled_ns", sampled_ns),
			  real_field("scale", run_scale(run)));
}

static void add_probes(fact_list *list, const struct probe_costs *costs, fact_list *more)
{
	ADD_FACTS(list, {"probes", FIELD_OBJECT}, number_field("hits", costs->hits),
		  number_field("cost_ns", costs->cost_ns),
		  real_field("overhead", probe_overhead(costs)),
		  field_if(probe_slowdown(costs), real_field("slowdown", probe_slowdown(costs))),
		  flag_field("slowdown_is_lower_bound", slowdown_is_lower_bound(costs)));
	move_facts(list, more);
	ADD_FACTS(list, number_field("on_ns", costs->on_ns), number_field("off_ns", costs->off_ns),
		  {NULL, FIELD_OBJECT_END});
}

static void add_losses(fact_list *list, const struct results *results)
{
	const u64 *lost = results->quality.lost;
	auto_vec blind_spot_list spots = find_blind_spots(results);

	ADD_FACTS(list, {"lost", FIELD_OBJECT});
	for (enum loss_cause cause = 0; cause < LOSS_CAUSE_LIMIT; cause++)
		if (lost[cause])
			ADD_FACTS(list, number_field(loss_cause_name(cause)->key, lost[cause]));
	if (stacks_without_callers(results))
		ADD_FACTS(list, number_field("outer_frames", stacks_without_callers(results)));
	vec_for_each(spot, &spots)
		ADD_FACTS(list, number_field(spot->key, spot->amount));
	ADD_FACTS(list, {NULL, FIELD_OBJECT_END}, {"notes", FIELD_LIST});
	vec_for_each(note, &results->quality.notes)
		ADD_FACTS(list, text_field(NULL, catalog_string(&results->catalog, *note)));
	ADD_FACTS(list, {NULL, FIELD_LIST_END});
}

void facts_init(struct facts *facts, const struct results *results)
{
	const struct run *run = &results->run;
	const struct quality *quality = &results->quality;
	bool knows_ends = !quality->stack_ends[STACK_END_UNKNOWN];
	struct feature_facts theirs = {0};
	fact_list *list = &facts->list;

	*facts = (struct facts){.start_time = format_utc(run->start_time)};
	for_each_summarizer(feature, summarizer)
		if (summarizer->list_facts)
			summarizer->list_facts(results, &theirs);
	ADD_FACTS(list, text_field("start_time", run->start_time ? facts->start_time.text : NULL),
		  known_field("duration_ns", run_duration(run),
			      run->end_time && !run->lacks_duration),
		  nonzero_field("frequency_hz", run->frequency_hz),
		  number_field("samples", results->samples.total.count),
		  known_field("complete_stacks", quality->stack_ends[STACK_COMPLETE], knows_ends));
	add_accuracy(list, results);
	move_facts(list, &theirs.totals);
	ADD_FACTS(list, text_field("type", results_weight(results)->key),
		  text_field("target", catalog_string_or_null(&results->catalog, run->target)),
		  known_field("exit_status", run->exit_status, run->has_exit_status),
		  text_field("host", catalog_string_or_null(&results->catalog, run->host)),
		  text_field("kernel", catalog_string_or_null(&results->catalog, run->kernel)),
		  text_field("event", catalog_string_or_null(&results->catalog, run->sampler)));
	move_facts(list, &theirs.details);
	if (run->has_gaps || run->skipped_ns)
		ADD_FACTS(list, number_field("skipped_ns", run->skipped_ns));
	if (quality->is_streamed)
		ADD_FACTS(list, number_field("missed_by_stream", quality->missed_by_stream));
	if (results->probe_costs.target_ns)
		add_probes(list, &results->probe_costs, &theirs.probes);
	vec_deinit(&theirs.probes);
	ADD_FACTS(list, known_field("unwound_in_bpf", quality->unwound_in_bpf, knows_ends),
		  number_field("late_events", quality->late),
		  number_field("damaged_batches", run->damaged_batches));
	add_stack_ends_fact(list, "incomplete_stacks", quality->stack_ends);
	add_losses(list, results);
}

void facts_deinit(struct facts *facts)
{
	vec_deinit(&facts->list);
}

struct field find_fact(const struct facts *facts, const char *key)
{
	vec_for_each(fact, &facts->list)
		if (fact->key && !strcmp(fact->key, key))
			return *fact;
	abort();
}
