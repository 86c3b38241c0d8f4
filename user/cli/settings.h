/*
 * Options as a list of names and values. The daemon's come from its command line, its file and
 * `ctl`, and are merged in this form before they are parsed.
 */
#pragma once

#include "base/vec.h"
#include "cli/cli.h"

struct option_setting {
	char *name;   /* the long one, without dashes */
	char *value;  /* NULL for a flag */
	char *origin; /* "FILE, line 3", or NULL */
};

typedef VEC(struct option_setting) settings;
typedef VEC(struct argp_option) option_list;

/* Copies the text. A list of counters becomes a setting for each. */
void settings_add(settings *list, const char *name, const char *value, const char *origin);
void settings_add_all(settings *list, const settings *more);
/* All of that name, or those with that value too. Returns whether there were any. */
bool settings_remove(settings *list, const char *name, const char *value);
/* The last of that name, or NULL. */
const struct option_setting *settings_find(const settings *list, const char *name);
void settings_deinit(settings *list);

/* Whether giving it again adds to it, and does not replace it. */
bool is_repeatable(const char *name);

/*
 * As parse_arguments(), but only lists what `argp` would be given. Words that are no options go
 * under the name "". With `has_optional_values`, any option may come without its value.
 */
void settings_from_arguments(settings *list, const struct argp *argp, const char *command, int argc,
			     char **argv, bool has_optional_values);
/* An error names the file and the line. */
bool settings_from_file(settings *list, const struct argp *argp, const char *path,
			struct error *error);
