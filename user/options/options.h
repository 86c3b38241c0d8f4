/* All that a user can ask for, parsed from settings. Bad ones give an error, and never an exit. */
#pragma once

#include "analysis/diff.h"
#include "analysis/summary.h"
#include "options/daemon.h"
#include "options/settings.h"
#include "pipeline/session.h"

/* Names are among their option's choices, or NULL if it was not given. */
struct output_options {
	pattern_list paths;
	const char *forced_format;
	const char *summary_format, *summary_path;
	const char *type;
	struct view_options view;
	struct buffer group_keys; /* which that points to */
	u64 slower_than_ns;
	const char *stream_to;
	int stream_format;
	bool checks, dumps;
};

struct time_range {
	struct moment from, to;
	const char *text; /* as it was typed, or NULL */
};

struct options {
	settings settings;
	VEC(char *) texts; /* which the rest points into */
	pattern_list operands;

	struct target_options target;
	struct selection selection;
	struct output_options output;
	struct diff_options diff;
	struct time_range ranges[SIDE_COUNT];
	struct daemon_options daemon;
	struct feature_options features;
};

/* `command` is what followed "--", or NULL. An error names the setting's file and line. */
struct options *options_create(enum option_place place, const settings *list, char **command,
			       struct error *error);
void options_destroy(struct options *options);

/* The selection for one side of a comparison. It borrows all but its times from the common one. */
struct selection selection_of_side(const struct options *options, enum side side);
