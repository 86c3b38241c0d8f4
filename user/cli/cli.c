#include "cli/cli.h"

#include <stdarg.h>
#include <sys/ioctl.h>

#include "base/text.h"

#define DEFAULT_WIDTH 80

static const char *help_command = "profbpf";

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

void set_help_command(const char *command)
{
	help_command = command;
}

void usage_error(const char *format, ...)
{
	char hint[64];
	va_list args;

	snprintf(hint, sizeof(hint), " (see '%s --help')", help_command);
	va_start(args, format);
	say_line("profbpf: ", hint, format, args);
	va_end(args);
	exit(EXIT_USAGE);
}

size_t terminal_width(int fd)
{
	struct winsize size;

	return ioctl(fd, TIOCGWINSZ, &size) ? 0 : size.ws_col ?: DEFAULT_WIDTH;
}
