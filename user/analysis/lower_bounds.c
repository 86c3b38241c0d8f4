#include "analysis/lower_bounds.h"

#include "base/text.h"

#define NOTABLE_SHARE 0.01 /* of stacks that cannot be unwound */

void add_blind_spot(blind_spot_list *spots, struct blind_spot spot, const char *meaning, ...)
{
	if (!spot.amount)
		return;
	spot.figure = (spot.is_duration ? format_duration : format_count)(spot.amount);
	FORMAT_INTO(spot.meaning, meaning);
	vec_push(spots, spot);
}

blind_spot_list find_blind_spots(const struct results *results)
{
	blind_spot_list spots = {0};

	for_each_summarizer(feature, summarizer)
		if (summarizer->list_blind_spots)
			summarizer->list_blind_spots(results, &spots);
	return spots;
}

bool section_has_blind_spot(const struct results *results, const char *section)
{
	auto_vec blind_spot_list spots = find_blind_spots(results);

	return vec_find(spot, &spots, is_listed(spot->sections, section));
}

/* A loss counts against every feature, unless it is only the probes' or one feature's own. */
bool feature_is_lower_bound(const struct results *results, const struct feature *feature)
{
	const struct run *run = &results->run;
	/* The sums of one that was not recorded may still hold another's events. */
	bool is_probed = run_has(run, feature) ? run_has_probes(run, feature)
					       : !feature->events || feature->events->probed_modes;

	for (enum loss_cause cause = 0; cause < LOSS_CAUSE_LIMIT; cause++) {
		const struct feature *owner = loss_types[cause].feature;

		if (results->quality.lost[cause] &&
		    (owner ? owner == feature || owner == feature->summarizer->shares_losses_of
			   : is_probed || !(loss_types[cause].traits & IS_OF_PROBES)))
			return true;
	}
	return run->truncated || run->damaged_batches;
}

static bool is_part_of_type(const struct results *results, const struct feature *feature)
{
	return feature == results_weight(results)->feature ||
	       feature == results_weight(results)->other_feature;
}

bool type_is_lower_bound(const struct results *results)
{
	for_each_summarizer(feature, summarizer)
		if (is_part_of_type(results, feature) && feature_is_lower_bound(results, feature))
			return true;
	return false;
}

bool totals_are_lower_bounds(const struct results *results)
{
	for_each_summarizer(feature, summarizer)
		if (run_has(&results->run, feature) && feature_is_lower_bound(results, feature))
			return true;
	return false;
}

u64 count_without_callers(const u64 ends[STACK_END_LIMIT], bool is_exact)
{
	double all = 0;
	u64 broken = 0;
	bool has_dropped = false;

	for (enum stack_end end = 0; end < STACK_END_LIMIT; end++) {
		has_dropped |= stack_was_dropped(end) && ends[end];
		all += (double)ends[end];
		add_to(&broken, stack_lacks_callers(end) ? ends[end] : 0);
	}
	return (is_exact && has_dropped) || (double)broken > NOTABLE_SHARE * all ? broken : 0;
}

u64 stacks_without_callers(const struct results *results)
{
	u64 count = 0;

	for_each_summarizer(feature, summarizer)
		if (summarizer->stacks_without_callers)
			add_to(&count, summarizer->stacks_without_callers(results));
	return count;
}

static bool has_figures_of(const struct results *results, const struct section *section,
			   const struct feature *feature)
{
	if (feature == section->other_feature)
		return run_has(&results->run, feature);
	if (section->has_task_columns)
		return feature->summarizer->task_columns && run_has(&results->run, feature);
	return section->follows_type ? is_part_of_type(results, feature)
				     : feature == section_feature(section);
}

bool section_is_lower_bound(const struct results *results, const struct section *section)
{
	for_each_summarizer(feature, summarizer)
		if (has_figures_of(results, section, feature) &&
		    (feature_is_lower_bound(results, feature) ||
		     (section->sums_stacks && summarizer->stacks_without_callers &&
		      summarizer->stacks_without_callers(results))))
			return true;
	return section_has_blind_spot(results, section->name);
}

name_list list_lower_bounds(const struct results *results)
{
	name_list names = {0};

	for_each_section(section)
		if (!section_missing_option(section, &results->run) &&
		    (run_has_profile(&results->run) || !section->follows_type) &&
		    section_is_lower_bound(results, section))
			vec_push(&names, section->name);
	return names;
}

name_list list_estimates(const struct results *results)
{
	name_list names = {0};

	/* The core's sections come first. */
	for (int is_of_feature = 0; is_of_feature <= 1; is_of_feature++)
		for_each_section(section)
			if (!!section_feature(section) == is_of_feature &&
			    !section_missing_option(section, &results->run) &&
			    ((section->is_probed && probes_were_off(&results->probe_costs)) ||
			     (section->is_estimated && section->is_estimated(results))))
				vec_push(&names, section->name);
	return names;
}

char *join_lower_bounds(const struct results *results)
{
	auto_vec name_list names = list_lower_bounds(results);
	struct buffer text = {0};

	vec_for_each(name, &names)
		buffer_format(&text, "%s%s", text.size ? " " : "", *name);
	return buffer_string(&text);
}

static void add_loss(struct buffer *text, u64 count, const char *one, const char *several)
{
	if (count)
		buffer_format(text, "%s%s %s", text->size ? "; " : "", format_count(count).text,
			      count == 1 ? one : several);
}

char *summarize_losses(const struct results *results)
{
	u64 lost = 0, trimmed = results->quality.stack_ends[STACK_TRIMMED];
	struct buffer text = {0};

	for (enum loss_cause cause = 0; cause < LOSS_CAUSE_LIMIT; cause++) {
		const char *meaning = loss_cause_name(cause)->meaning;

		if (loss_counts_processes(cause))
			add_loss(&text, results->quality.lost[cause], meaning, meaning);
		else
			add_to(&lost, results->quality.lost[cause]);
	}
	add_loss(&text, lost, "event lost", "events lost");
	add_loss(&text, results->run.damaged_batches, "damaged batch skipped",
		 "damaged batches skipped");
	if (trimmed)
		add_loss(&text, trimmed, "sample trimmed by --max-memory",
			 "samples trimmed by --max-memory");
	else if (results->quality.has_trimmed_stacks)
		buffer_format(&text, "%sstacks trimmed by --max-memory", text.size ? "; " : "");
	else
		add_loss(&text, stacks_without_callers(results), "stack without its outer frames",
			 "stacks without their outer frames");
	if (results->run.truncated)
		buffer_format(&text, "%sthe recording was cut short", text.size ? "; " : "");
	return text.size ? buffer_string(&text) : NULL;
}
