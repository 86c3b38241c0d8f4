/* The results as the user asked to see them: which sections are shown, and their rows. */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/label_groups.h"
#include "analysis/results.h"
#include "analysis/section.h"
#include "model/pattern.h"

/* What the user asked to see. */
struct view_options {
	const char *view;	       /* one section's name, or NULL */
	size_t top;		       /* rows in each section; 0 for the format's default */
	size_t flush_events;	       /* how often a trace is flushed; 0 for only at its end */
	const char *group_by;	       /* keys joined with commas, or NULL */
	const pattern_list *functions; /* whose callers, callees and lines are shown; may be NULL */
};

struct summary {
	const struct results *results;
	const struct view_options *options;
	struct call_tree tree;
	struct label_groups groups;
};

void summary_init(struct summary *summary, const struct results *results,
		  const struct view_options *options);
void summary_deinit(struct summary *summary);
/* Initializes `table` with the section's rows, in order. */
void summary_table(const struct summary *summary, const struct section *section,
		   struct table *table);

/* The same without a summary, for a section that needs no call tree. */
static inline void section_table(const struct results *results, const struct section *section,
				 struct table *table)
{
	summary_table(&(struct summary){results, &(struct view_options){0}}, section, table);
}

/* Whether the options and the results call for the section, in a terminal or for a script. */
bool summary_shows(const struct summary *summary, const struct section *section,
		   bool is_for_people);
/* For a format that holds one table. NULL for the view "run". */
const struct section *summary_main_section(const struct summary *summary);

/* For a COLUMN_STACK or a COLUMN_FRAMES. */
static inline size_t summary_stack_names(const struct summary *summary, enum column_type type,
					 u32 stack, const char *names[MAX_STACK_DEPTH])
{
	return type == COLUMN_STACK ? call_tree_names(&summary->tree, stack, names)
				    : catalog_stack_names(&summary->results->catalog, stack, names);
}

static inline bool view_has_functions(const struct view_options *options)
{
	return options->functions && options->functions->count;
}

/* Whether the daemon sampled only some of the time, so that totals are scaled up. */
static inline bool has_idle_intervals(const struct results *results)
{
	return results->run.unsampled_ns;
}

/* What shares are shares of. */
static inline u64 summary_whole(const struct summary *summary)
{
	const struct profile *profile = results_profile(summary->results);

	return profile_measure(profile, profile->total);
}
