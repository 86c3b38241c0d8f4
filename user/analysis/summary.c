#include "analysis/summary.h"

#include "analysis/function_views.h"

void summary_init(struct summary *summary, const struct results *results,
		  const struct view_options *options)
{
	*summary = (struct summary){results, options};
	call_tree_init(&summary->tree, results_profile(results), &results->catalog);
	label_groups_init(&summary->groups, results, options->group_by);
}

void summary_deinit(struct summary *summary)
{
	call_tree_deinit(&summary->tree);
	label_groups_deinit(&summary->groups);
}

static void follow_type(const struct results *results, struct table *table)
{
	static const struct {
		const char *key, *unit, *new_key, *heading;
	} changes[] = {
		{"cpu_ns", "ns", "time_ns", "TIME"},	    {"cpu_ns", "bytes", "bytes", "BYTES"},
		{"cpu_ns", "objects", "objects", "BLOCKS"}, {"self_ns", "bytes", "self_bytes"},
		{"self_ns", "objects", "self_objects"},	    {"total_ns", "bytes", "total_bytes"},
		{"total_ns", "objects", "total_objects"},
	};
	const struct weight_type *type = results_weight(results);

	table->format = type->format;
	for (size_t i = 0; !weighs_samples(type) && i < ARRAY_SIZE(changes); i++) {
		struct column *column = &table->columns[table_column(table, changes[i].key)];

		if (column->key && !strcmp(type->unit, changes[i].unit)) {
			column->key = changes[i].new_key;
			column->heading = changes[i].heading ?: column->heading;
		}
	}
}

void summary_table(const struct summary *summary, const struct section *section,
		   struct table *table)
{
	section_init_table(section, table);
	table->whole = summary_whole(summary);
	section->fill(summary, table);
	if (section->follows_type)
		follow_type(summary->results, table);
	if (!profile_has_times(&summary->results->samples))
		table_forget_times(table);
}

static bool are_functions_replaced(const struct results *results)
{
	for_each_summarizer(feature, summarizer)
		if (summarizer->replaces_functions && summarizer->replaces_functions(results))
			return true;
	return false;
}

static bool has_core_sections(const struct run *run, bool is_for_people)
{
	for_each_summarizer(feature, summarizer)
		if (summarizer->stands_alone && run_has(run, feature))
			return false;
	return !is_for_people || run_has_profile(run);
}

bool summary_shows(const struct summary *summary, const struct section *section, bool is_for_people)
{
	const struct results *results = summary->results;

	if (summary->options->view)
		return !strcmp(summary->options->view, section->name);
	if (!section_feature(section) && !has_core_sections(&results->run, is_for_people))
		return false;
	if (is_for_people && section->style == AS_FUNCTIONS && are_functions_replaced(results))
		return false;
	return !(is_for_people ? section->is_only_for_scripts : section->is_only_for_people) &&
	       !section->is_only_viewed && !section_missing_option(section, &results->run) &&
	       (!section->needs_function || view_has_functions(summary->options)) &&
	       (!section->applies || section->applies(summary));
}

const struct section *summary_main_section(const struct summary *summary)
{
	if (summary->options->view || summary->options->group_by)
		return find_section(summary->options->view ?: "labels");
	/* Whoever gives --type wants the stacks summed in that way, and in no other. */
	for_each_section(section)
		if (section->is_main && summary_shows(summary, section, false) &&
		    !(section->sums_stacks && summary->results->type))
			return section;
	return profile_sections;
}
