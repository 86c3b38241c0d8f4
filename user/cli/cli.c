#include "cli/cli.h"

#include <stdarg.h>
#include <sys/ioctl.h>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

#define DEFAULT_WIDTH 80

static const char *help_command = "profbpf", *usage_origin;

static void say_line(const char *prefix, const char *suffix, const char *format, va_list args)
{
	auto_buffer struct buffer line = {0};
	char text[4096];

	vsnprintf(text, sizeof(text), format, args);
	buffer_text(&line, prefix);
	text_append_printable(&line, text);
	fprintf(stderr, "%s%s\n", buffer_string(&line), suffix);
}

void say(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	say_line("", "", format, args);
	va_end(args);
}

int fail_with(const struct error *error)
{
	say("profbpf: %s", error->message);
	return EXIT_FAILED;
}

void set_usage_origin(const char *origin)
{
	usage_origin = origin;
}

void usage_error(const char *format, ...)
{
	auto_buffer struct buffer prefix = {0};
	char hint[64];
	va_list args;

	snprintf(hint, sizeof(hint), " (see '%s --help')", help_command);
	buffer_text(&prefix, "profbpf: ");
	if (usage_origin) {
		text_append_printable(&prefix, usage_origin);
		buffer_text(&prefix, ": ");
	}
	va_start(args, format);
	say_line(buffer_string(&prefix), hint, format, args);
	va_end(args);
	exit(EXIT_USAGE);
}

static void log_line(const char *line)
{
	say("profbpf: %s", line);
}

static bool takes_value(const struct argp *argp, const char *word)
{
	for (const struct argp_option *option = argp->options;
	     option && (option->name || option->key || option->doc); option++) {
		bool is_long =
			starts_with(word, "--") && option->name && !strcmp(word + 2, option->name);

		if (option->arg && (is_long || (word[1] == option->key && !word[2])))
			return true;
	}
	for (const struct argp_child *child = argp->children; child && child->argp; child++)
		if (takes_value(child->argp, word))
			return true;
	return false;
}

/* argp's own messages take two lines and give no remedy, so they are turned off. */
__attribute__((noreturn)) static void explain_bad_option(const struct argp_state *state)
{
	const char *word = state->argv[state->next - 1];

	/* Within a group such as -xyz, argp has not moved on to the next word yet. */
	if (*word != '-' && state->next < state->argc)
		word = state->argv[state->next];
	if (*word == '-' && word[1] && takes_value(state->root_argp, word))
		usage_error("%s needs a value", word);
	usage_error("unknown option '%s'", word);
}

static error_t parse_common(int key, char *value, struct argp_state *state)
{
	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = state->input;
		return 0;
	case 'h':
		argp_help(state->root_argp, stdout, ARGP_HELP_STD_HELP & ~ARGP_HELP_EXIT_OK,
			  (char *)help_command);
		exit(EXIT_DONE);
	case 'V':
		puts("profbpf " PROFBPF_VERSION);
		exit(EXIT_DONE);
	case 'v':
		log_set_handler(log_line);
		return 0;
	case ARGP_KEY_ERROR:
		explain_bad_option(state);
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

void parse_arguments(const struct argp *argp, const char *command, int argc, char **argv,
		     void *input)
{
	static const struct argp_option options[] = {
		{"verbose", 'v', NULL, 0, "Tell what is loaded, and why something is refused", -1},
		{"help", 'h', NULL, 0, "Show this help", -1},
		{"version", 'V', NULL, 0, "Show the version", -1},
		{0},
	};
	const struct argp_child children[] = {{argp}, {0}};
	const struct argp common = {options, parse_common, .children = children};

	help_command = command;
	argp_parse(&common, argc, argv, ARGP_NO_ERRS | ARGP_NO_HELP | ARGP_IN_ORDER, NULL, input);
}

int parse_choice(const char *option, const char *value, const char *const *choices)
{
	auto_buffer struct buffer list = {0};

	for (int i = 0; choices[i]; i++) {
		if (!strcasecmp(value, choices[i]))
			return i;
		buffer_text(&list, !i ? "" : choices[i + 1] ? ", " : " or ");
		buffer_text(&list, choices[i]);
	}
	usage_error("%s takes %s, not '%s'", option, buffer_string(&list), value);
}

u64 parse_duration_option(const char *option, const char *text)
{
	u64 ns;

	if (!parse_duration(text, &ns) || !ns)
		usage_error("%s takes a duration such as 10, 1.5s, 500ms or 2m, not '%s'", option,
			    text);
	return ns;
}

char *shell_quote(const char *text)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
	struct buffer quoted = {0};

	if (*text && !text[strspn(text, plain)])
		return xstrdup(text);
	buffer_text(&quoted, "'");
	for (; *text; text++) {
		if (*text == '\'')
			buffer_text(&quoted, "'\\''");
		else
			buffer_append(&quoted, text, 1);
	}
	buffer_text(&quoted, "'");
	return buffer_string(&quoted);
}

size_t terminal_width(int fd)
{
	struct winsize size;

	return ioctl(fd, TIOCGWINSZ, &size) ? 0 : size.ws_col ?: DEFAULT_WIDTH;
}
