#include "cli/arguments.h"

#include <argp.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/cli.h"
#include "output/format.h"

enum { KEY_COMPLETE = 0x100, FIRST_KEY };

struct reader {
	const struct command_line *command;
	settings *list;
	VEC(struct argp_option) options;
	bool may_take_value; /* the last option came without one */
};

static bool is_offered(const struct option_spec *spec, enum option_place place)
{
	return spec->places & place || (place == IN_CTL && spec->flags & OPTION_CHANGEABLE);
}

static void list_for_argp(struct reader *reader)
{
	static const struct argp_option common[] = {
		{"verbose", 'v', NULL, 0, "Tell what is loaded, and why something is refused", -1},
		{"help", 'h', NULL, 0, "Show this help", -1},
		{"version", 'V', NULL, 0, "Show the version", -1},
		{"completions", KEY_COMPLETE, "WORD", OPTION_HIDDEN, NULL, -1},
		{0},
	};
	const struct command_line *command = reader->command;
	const struct option_spec *spec;
	u32 headings = 1 << UNDER_NONE;

	for (size_t i = 0; (spec = option_at(i, NULL)); i++) {
		int heading = spec->places & command->place ? spec->heading : UNDER_CHANGES;
		bool is_optional = spec->bare || (spec->argument && command->has_optional_values);
		int flags = is_optional ? OPTION_ARG_OPTIONAL : 0;

		if (!is_offered(spec, command->place))
			continue;
		if (!(headings >> heading & 1))
			vec_push(&reader->options,
				 {.doc = option_headings[heading], .group = heading + 1});
		headings |= 1 << heading;
		vec_push(&reader->options,
			 {spec->name, spec->letter ?: FIRST_KEY + (int)i, spec->argument,
			  spec->help ? flags : flags | OPTION_HIDDEN, spec->help, heading + 1});
	}
	for (size_t i = 0; i < ARRAY_SIZE(common); i++)
		vec_push(&reader->options, common[i]);
}

/* argp frees what is not the text itself. */
static char *fill_in_lists(int key, const char *text, void *input)
{
	const char *start = text && key < ARGP_KEY_HELP_PRE_DOC ? strchr(text, '{') : NULL;

	if (!start)
		return (char *)text;

	auto_free char *list = starts_with(start, "{spans}") ? list_spans()
			       : starts_with(start, "{endings}")
				       ? list_endings(USE_EXPORT, true)
				       : list_choices(option_at(key - FIRST_KEY, NULL), ", ");

	return xasprintf("%.*s%s%s", (int)(start - text), text, list, strchr(start, '}') + 1);
}

/* For the shells: the choices of the option that `word` names, or with "-" the options. */
static void print_completions(enum option_place place, const char *word)
{
	const struct option_spec *spec;

	for (size_t i = 0; (spec = option_at(i, NULL)); i++) {
		if (!is_offered(spec, place) || !spec->help)
			continue;
		if (!strcmp(word, "-"))
			printf("--%s\n", spec->name);
		else if (starts_with(word, "--") && !strcmp(word + 2, spec->name) && !spec->bare)
			for (size_t j = 0; option_choice_at(spec, j); j++)
				puts(option_choice_at(spec, j));
	}
	if (!strcmp(word, "-"))
		puts("--help\n--verbose\n--version");
}

/* argp's own messages take two lines and give no remedy, so they are turned off. */
__attribute__((noreturn)) static void explain_bad_option(const struct argp_state *state)
{
	const struct reader *reader = state->input;
	const char *word = state->argv[state->next - 1];

	/* Within a group such as -xyz, argp has not moved on to the next word yet. */
	if (*word != '-' && state->next < state->argc)
		word = state->argv[state->next];
	vec_for_each(option, &reader->options)
		if (option->arg && *word == '-' && word[1] &&
		    (word[1] == '-' ? !strcmp(word + 2, option->name)
				    : word[1] == option->key && !word[2]))
			usage_error("%s needs a value", word);
	usage_error("unknown option '%s'", word);
}

static void log_line(const char *line)
{
	say("profbpf: %s", line);
}

static void take_operand(struct reader *reader, const char *word)
{
	struct option_setting option = reader->may_take_value
					       ? reader->list->items[--reader->list->count]
					       : (struct option_setting){0};

	settings_add(reader->list, option.name ?: "", word, NULL);
	free(option.name);
	reader->may_take_value = false;
}

static error_t take_option(int key, char *value, struct argp_state *state)
{
	struct reader *reader = state->input;

	switch (key) {
	case 'h':
		argp_help(state->root_argp, stdout, ARGP_HELP_STD_HELP & ~ARGP_HELP_EXIT_OK,
			  (char *)reader->command->name);
		exit(EXIT_DONE);
	case 'V':
		puts("profbpf " PROFBPF_VERSION);
		exit(EXIT_DONE);
	case KEY_COMPLETE:
		print_completions(reader->command->place, value);
		exit(EXIT_DONE);
	case 'v':
		log_debug_handler = log_line;
		return 0;
	case ARGP_KEY_ARG:
		take_operand(reader, value);
		return 0;
	case ARGP_KEY_ERROR:
		explain_bad_option(state);
	}
	vec_for_each(option, &reader->options) {
		if (option->name && option->key == key) {
			settings_add(reader->list, option->name, value, NULL);
			reader->may_take_value = option->arg && !value &&
						 reader->command->place & (IN_CTL | IN_DAEMON);
			return 0;
		}
	}
	return ARGP_ERR_UNKNOWN;
}

char **read_arguments(const struct command_line *command, int argc, char **argv, settings *list)
{
	struct reader reader = {command, list};
	int own = 1;

	while (own < argc && !(command->place & IN_LIVE && !strcmp(argv[own], "--")))
		own++;
	help_command = command->name;
	list_for_argp(&reader);
	argp_parse(&(struct argp){reader.options.items, take_option, command->usage, command->help,
				  .help_filter = fill_in_lists},
		   own, argv, ARGP_NO_ERRS | ARGP_NO_HELP | ARGP_IN_ORDER, NULL, &reader);
	vec_deinit(&reader.options);
	return own < argc ? argv + own + 1 : NULL;
}

struct options *parse_arguments(const struct command_line *command, int argc, char **argv)
{
	auto_settings settings list = {0};
	char **target = read_arguments(command, argc, argv, &list);
	struct error error;
	struct options *options = options_create(command->place, &list, target, &error);

	if (!options)
		usage_error("%s", error.message);
	return options;
}
