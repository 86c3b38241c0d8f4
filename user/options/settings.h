/*
 * Options as a list of names and values. The command line, the file of settings, `ctl` and a URL's
 * parameters all make one, and the daemon's are merged in this form before they are parsed.
 */
#pragma once

#include "options/table.h"

struct option_setting {
	char *name;   /* the long one, without dashes; "" for a word that is no option */
	char *value;  /* NULL for a switch */
	char *origin; /* "FILE, line 3", or NULL */
};

typedef VEC(struct option_setting) settings;

/* Copies the text. With OPTION_IS_SET, each word becomes a setting. */
void settings_add(settings *list, const char *name, const char *value, const char *origin);
void settings_add_all(settings *list, const settings *more);
/* All of that name, or those with that value too. Returns whether there were any. */
bool settings_remove(settings *list, const char *name, const char *value);
/* The last of that name, or NULL. */
const struct option_setting *settings_find(const settings *list, const char *name);
void settings_deinit(settings *list);

/* In lower case, with - for _. The caller frees it. */
char *option_name_as_typed(const char *typed);
/* The flags of all their options together. */
u32 settings_flags(const settings *list, enum option_place place);
/* Whether the list has what the option needs. If not, `error` says what to add. */
bool settings_meet_needs(const settings *list, const struct option_spec *spec,
			 enum option_place place, struct error *error);

/* The daemon's: those of the command line, over those of the file that it may name. */
bool gather_settings(const settings *given, settings *gathered, struct error *error);
/* Of that file. It changes the text, whose lines end in \n. An error names the line. */
bool settings_from_text(settings *list, const char *path, char *text, struct error *error);
