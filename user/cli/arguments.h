/* A command's arguments, its --help and its completions, all by the table of options. */
#pragma once

#include "options/options.h"

struct command_line {
	const char *name; /* "profbpf report" */
	enum option_place place;
	const char *usage, *help; /* as argp takes them */
	bool has_optional_values; /* any option may come without its value */
};

/* Returns what followed "--" if the command takes a target, or NULL. Exits if a word is wrong. */
char **read_arguments(const struct command_line *command, int argc, char **argv, settings *list);
/* The same, and parses them. */
struct options *parse_arguments(const struct command_line *command, int argc, char **argv);

static inline void cleanup_options(struct options **options)
{
	options_destroy(*options);
}

#define auto_options __attribute__((cleanup(cleanup_options)))
#define auto_settings __attribute__((cleanup(settings_deinit)))
