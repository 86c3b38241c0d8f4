/* The sections of the summary. Adding one is a function that fills a table, and a row in summary.c.
 */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/results.h"
#include "analysis/table.h"

/* What the user asked to see. */
struct view_options {
	const char *view;    /* one section's name, or NULL */
	size_t top;	     /* rows in each section; 0 for the format's default */
	size_t flush_events; /* how often a trace is flushed; 0 for only at its end */
};

struct summary {
	const struct results *results;
	const struct view_options *options;
	struct call_tree tree;
};

struct section {
	const char *name; /* its JSON key, and its --view */
	const char *title;
	const struct column *columns;
	void (*fill)(const struct summary *summary, struct table *table);
	size_t terminal_rows; /* by default */
	bool is_on_request;   /* JSON and CSV have it only with --view */
};

/* Ended by one without a name. The view "run" is no table, and is not among them. */
extern const struct section summary_sections[];

const struct section *find_section(const char *name);

void summary_init(struct summary *summary, const struct results *results,
		  const struct view_options *options);
void summary_deinit(struct summary *summary);
/* Initializes `table` with the section's rows, in order. */
void summary_table(const struct summary *summary, const struct section *section,
		   struct table *table);

enum { FUNCTION_NAME, FUNCTION_MODULE, FUNCTION_SELF, FUNCTION_TOTAL };
enum { PATH_STACK, PATH_TIME, PATH_SAMPLES };
