#include "analysis/section.h"

#include "analysis/function_views.h"

extern const struct section task_sections[];

const struct column event_columns[] = {
	[ROW_NAME] = {"name", NULL, COLUMN_TEXT},
	[ROW_MODULE] = {"module", NULL, COLUMN_TEXT},
	[ROW_START] = {"time", NULL, COLUMN_ID},
	[ROW_DURATION] = {"duration_ns", NULL, COLUMN_DURATION},
	[ROW_OUTCOME] = {"outcome", NULL, COLUMN_TEXT},
	[ROW_PID] = {"pid", NULL, COLUMN_ID},
	[ROW_TID] = {"tid", NULL, COLUMN_ID},
	[ROW_LABELS] = {"labels", NULL, COLUMN_LABEL_SET},
	[ROW_STACK] = {"stack", NULL, COLUMN_FRAMES},
	[ROW_DETAILS] = {"details", NULL, COLUMN_DETAILS},
	{0},
};

static bool is_among(const struct section *section, const struct section *list)
{
	while (list && list->name && list != section)
		list++;
	return list && list->name;
}

const struct section *next_section(const struct section *section)
{
	if (!section || section[1].name)
		return section ? section + 1 : profile_sections;

	bool is_next = is_among(section, profile_sections);

	for_each_summarizer(feature, summarizer) {
		if (is_next && summarizer->sections)
			return summarizer->sections;
		is_next |= is_among(section, summarizer->sections);
	}
	return is_next ? task_sections : NULL;
}

const struct section *find_section(const char *name)
{
	for_each_section(section)
		if (!strcmp(section->name, name))
			return section;
	return NULL;
}

const struct feature *section_feature(const struct section *section)
{
	for_each_summarizer(feature, summarizer)
		if (is_among(section, summarizer->sections))
			return feature;
	return NULL;
}

const char *section_missing_option(const struct section *section, const struct run *run)
{
	const struct feature *feature = section_feature(section);

	if (section->other_feature && run_has(run, section->other_feature))
		return NULL;
	return feature && !run_has(run, feature) ? feature->summarizer->option : NULL;
}

void section_init_table(const struct section *section, struct table *table)
{
	table_init(table, section->columns);
	for_each_summarizer(feature, summarizer)
		if (section->has_task_columns && summarizer->task_columns)
			table_add_columns(table, summarizer->task_columns);
}
