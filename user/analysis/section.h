/*
 * What a feature adds to the summary. It only describes: the terminal, JSON, CSV, `top` and the
 * daemon's metrics all render these descriptions, and know no feature.
 *
 * A section is one table. The summary has those on the profile that --type chooses, then each
 * feature's, and then those on tasks. Names and columns' keys are public, and never change.
 *
 * To add a section:
 *   1. List its columns (analysis/table.h), and write a function that fills and sorts its rows.
 *   2. Give it a row in the `sections` of its feature's summarizer, in features/NAME/sections.c.
 *   3. Describe it in docs/. --view, JSON, CSV and `top` have it from then on.
 *
 * A new feature also sets `summarizer` in its feature.c.
 */
#pragma once

#include "analysis/facts.h"
#include "analysis/table.h"
#include "model/feature.h"

struct summary;

/* How a terminal shows a section. Scripts always get the plain rows. */
enum section_style {
	AS_TABLE,	     /* and below it the first row's COLUMN_HISTOGRAM, if there is one */
	AS_STACKS,	     /* each row's "stack", beside the figure that the rows are sorted by */
	AS_TABLE_AND_STACKS, /* both of these */
	AS_EVENTS,	     /* a few lines for each row of event_columns */
	AS_TRACEBACKS, /* each row's figure and heading, and then a line for each frame of "stack"
			*/
	AS_CURVE,      /* rows of a time and a size, as bars in shares of the table's whole */
	/* These are for the core's own sections. */
	AS_FUNCTIONS,
	AS_PATHS,
	AS_LABEL_GROUPS,
};

struct section {
	const char *name; /* its JSON key, and its --view */
	const char *title;
	const struct column *columns;
	void (*fill)(const struct summary *summary, struct table *table);
	size_t terminal_rows; /* by default */
	enum section_style style;

	/* Where it is shown without --view. By default everywhere, if its feature was recorded. */
	bool is_only_for_people, is_only_for_scripts, is_only_viewed;
	const struct feature *other_feature; /* that fills it too, if that is recorded */
	bool is_final;			     /* `top` has no tab for it */
	bool is_main;			     /* CSV has one table: the first of these */
	bool needs_function;		     /* it is empty without --function */

	/* What its figures are made of, which decides when they are marked. */
	bool follows_type;     /* the profile that --type chooses, whose unit its times take */
	bool has_task_columns; /* every feature's, after its own */
	bool sums_stacks;      /* so stacks without their callers make it a lower bound */
	bool is_probed; /* so it is estimated for the time in which the probes were detached */
	bool (*is_estimated)(const struct results *results); /* for another reason */

	/* A further condition for showing it without --view. */
	bool (*applies)(const struct summary *summary);
	/* For a terminal. Without --view, this drops the rows that say the least. */
	void (*thin)(const struct summary *summary, struct table *table, size_t room);
	struct caption (*title_suffix)(const struct results *results);
	/* AS_EVENTS needs this. It adds a key=value line for each detail, and may return a name. */
	const char *(*describe_event)(const struct event *event, struct buffer *storage,
				      struct buffer *lines);
	/* AS_TRACEBACKS needs this. It adds a heading, and then any lines that go below the frames.
	 */
	void (*describe_row)(const struct summary *summary, const union cell *cells,
			     struct buffer *lines);
	/* Why an empty table may not mean that there was nothing, or NULL. */
	const char *(*why_empty)(const struct results *results);
};

/*
 * What some sections lack although no event was lost: it was never probed, or is not kept. Each is
 * shown among the losses, and makes its sections lower bounds.
 */
struct blind_spot {
	const char *key;
	const char *sections; /* their names, joined with commas */
	u64 amount;
	bool is_duration;	  /* or else a count */
	bool is_shown_when_empty; /* as it may be why its sections are */
	struct caption figure;	  /* add_blind_spot() sets these two */
	char meaning[200];
};

typedef VEC(struct blind_spot) blind_spot_list;

/* A figure of a section's rows for Prometheus. The daemon adds up the windows'. */
struct metric {
	const char *name; /* one that ends in _total is a counter; times are in seconds */
	const char *help;
	const char *column;
};

/* A section on the page, where it is of the whole run: a chart if it is AS_CURVE, else a table. */
struct panel {
	const char *section;
	const char *id;	   /* of its element */
	const char *title; /* NULL for the section's */
	/* By their keys, with new headings. "file" gets its line too. */
	const struct column *columns;
	const char *unknown; /* in place of another text that is not known */
};

#define MAX_TASK_WEIGHTS 6 /* of all features together. Each group of labels has so many */

/*
 * The figures of a process, a container or a group of labels: a weight for each task column. A
 * COLUMN_SAMPLES has none, and shows the count of the one before. Rows are ranked by the first.
 */
struct task_sums {
	struct weight weights[MAX_TASK_WEIGHTS];
};

struct task_visitor {
	struct task_sums *(*find)(struct task_visitor *visitor, u32 thread, u32 labels);
	const struct results *results;
	void *context;
	size_t first; /* the first weight of the feature that is adding */
};

/* For a feature: its own weights, of whatever that thread and label set are summed under. */
static inline struct weight *task_weights(struct task_visitor *visitor, u32 thread, u32 labels)
{
	return visitor->find(visitor, thread, labels)->weights + visitor->first;
}

/* For a feature: adds a profile to one of its weights. */
void add_task_profile(struct task_visitor *visitor, size_t weight, const struct profile *profile);
/* Lets every feature add its figures. */
void sum_tasks(struct task_visitor *visitor);

/* Any member may be left out. Lists end with a zeroed item. */
struct summarizer {
	const struct section *sections;
	const char *option; /* that records them, for errors */
	const struct panel *panel;
	/* Whether a terminal should show its sections in place of the table of functions. */
	bool (*replaces_functions)(const struct results *results);

	bool stands_alone; /* its runs show the core's sections only for --view */

	/* Of the run as a whole. Facts are asked for even if the feature was not recorded. */
	void (*list_facts)(const struct results *results, struct feature_facts *facts);
	void (*list_remarks)(const struct results *results, struct remarks *remarks);

	/* What its figures may lack. */
	const struct feature *shares_losses_of; /* a feature whose own losses count here too */
	u64 (*stacks_without_callers)(const struct results *results); /* 0 if too few to matter */
	void (*list_blind_spots)(const struct results *results, blind_spot_list *spots);

	/* What it adds to the sections on processes, containers and labels: all three, or none. */
	const struct column *task_columns;
	void (*sum_tasks)(const struct results *results, struct task_visitor *tasks);
	/* Hides or forgets those of its columns, from `first` on, that the run cannot fill. */
	void (*finish_task_columns)(const struct results *results, struct table *table,
				    size_t first);

	/* Of its first section. A row's "name", "file", "line" and "runtime" label its series. */
	const struct metric *metrics;
};

/* `each` is the summarizer of `feature`, for all features that have one. */
#define for_each_summarizer(feature, each) \
	for_each_feature(feature)          \
		for (const struct summarizer *each = feature->summarizer; each; each = NULL)

/* In the order in which they are shown. The view "run" is no table, and is not among them. */
#define for_each_section(each) \
	for (const struct section *each = next_section(NULL); each; each = next_section(each))

const struct section *next_section(const struct section *section);
/* NULL if there is none. */
const struct section *find_section(const char *name);
/* NULL for one of the core's. */
const struct feature *section_feature(const struct section *section);
/* The option without which the run has nothing for the section, or NULL. */
const char *section_missing_option(const struct section *section, const struct run *run);
/* With its columns, and no rows. */
void section_init_table(const struct section *section, struct table *table);

/* For AS_EVENTS. A section may add "function", "file" and "line": where the time mostly went. */
enum {
	ROW_NAME,
	ROW_MODULE,
	ROW_START,
	ROW_DURATION,
	ROW_OUTCOME,
	ROW_PID,
	ROW_TID,
	ROW_LABELS,
	ROW_STACK,
	ROW_DETAILS,
	EVENT_COLUMN_COUNT,
};

extern const struct column event_columns[];
