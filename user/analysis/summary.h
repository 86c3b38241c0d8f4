/*
 * The sections of the summary. Adding one is a function that fills a table, and a row in summary.c.
 */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/label_groups.h"
#include "analysis/results.h"
#include "analysis/table.h"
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

struct section {
	const char *name; /* its JSON key, and its --view */
	const char *title;
	const struct column *columns;
	void (*fill)(const struct summary *summary, struct table *table);
	size_t terminal_rows;				/* by default */
	bool (*applies)(const struct summary *summary); /* without --view; NULL for always */
	bool is_on_request;				/* JSON and CSV have it only with --view */
	bool is_for_scripts;				/* and this is the reverse */
	bool is_only_viewed;				/* no format has it without --view */
	bool follows_type;				/* its times are of the results' type */
	bool is_final;					/* the live view has no tab for it */
};

/* Ended by one without a name. The view "run" is no table, and is not among them. */
extern const struct section summary_sections[];

enum figures {
	FIGURES_OF_CPU = 1,
	FIGURES_OF_WAITS = 2,
	FIGURES_OF_CALLS = 4, /* and of zones */
	FIGURES_OF_COROUTINES = 8,
	FIGURES_OF_MEMORY = 16,
	ALL_FIGURES = 31,
};

/* What a section that does not follow the type is made from. */
u32 section_figures(const struct section *section, const struct run *run);
/* Whether its rows are told apart by their stacks. */
bool section_sums_stacks(const struct section *section);

const struct section *find_section(const char *name);
/* The option without which the run has nothing for the section, or NULL. */
const char *section_lacks(const struct section *section, const struct run *run);

void summary_init(struct summary *summary, const struct results *results,
		  const struct view_options *options);
void summary_deinit(struct summary *summary);
/* Initializes `table` with the section's rows, in order. */
void summary_table(const struct summary *summary, const struct section *section,
		   struct table *table);

/* The table of functions by total time instead, with callers before their callees on a tie. */
void summary_functions_by_total(const struct summary *summary, struct table *table);
/* Whether the options and the results call for the section, in a terminal or for a script. */
bool summary_shows(const struct summary *summary, const struct section *section,
		   bool is_for_people);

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

/* What shares are shares of. */
static inline u64 summary_whole(const struct summary *summary)
{
	const struct profile *profile = results_profile(summary->results);

	return profile_measure(profile, profile->total);
}

enum {
	FUNCTION_NAME,
	FUNCTION_MODULE,
	FUNCTION_SELF,
	FUNCTION_TOTAL,
	FUNCTION_SELF_SAMPLES,
	FUNCTION_TOTAL_SAMPLES
};
enum { PATH_STACK, PATH_TIME, PATH_SAMPLES };
