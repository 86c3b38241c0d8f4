#include "cli/cli.h"

#include <sys/ioctl.h>

#include "base/text.h"
#include "os/clock.h"

#define DEFAULT_WIDTH 80
#define REDRAW_INTERVAL (200 * NS_PER_MS)
#define MIN_WIDTH 20

#define ERASE_TO_END "\033[K"
#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define TO_COLUMN "\033[%zuG"

const char *help_command = "profbpf";

void say(const char *format, ...)
{
	auto_buffer struct buffer line = {0};
	char text[4096];

	FORMAT_INTO(text, format);
	text_append_printable(&line, text);
	fprintf(stderr, "%s\n", buffer_string(&line));
}

int fail_with(const struct error *error)
{
	say("profbpf: %s", error->message);
	return EXIT_FAILED;
}

void usage_error(const char *format, ...)
{
	char text[4000]; /* which leaves room for the hint */

	FORMAT_INTO(text, format);
	say("profbpf: %s (see '%s --help')", text, help_command);
	exit(EXIT_USAGE);
}

size_t terminal_width(int fd)
{
	struct winsize size;

	return ioctl(fd, TIOCGWINSZ, &size) ? 0 : size.ws_col ?: DEFAULT_WIDTH;
}

bool status_line_is_due(const struct status_line *line)
{
	return monotonic_now() >= line->drawn_at + REDRAW_INTERVAL && isatty(STDERR_FILENO);
}

/* A job in the background must not write over the shell's prompt. */
static size_t usable_width(void)
{
	pid_t foreground = tcgetpgrp(STDERR_FILENO);

	if ((foreground >= 0 && foreground != getpgrp()) || !strcmp(getenv("TERM") ?: "", "dumb"))
		return 0;
	return terminal_width(STDERR_FILENO);
}

static void draw(struct status_line *line, char *text)
{
	size_t width = usable_width();

	if (width < MIN_WIDTH)
		return;
	text_shorten(text, width - 1);

	size_t length = text_length(text),
	       covered = min_u64(max_u64(length, line->drawn_length), width - 1);

	if (line->is_shared)
		fprintf(stderr, SAVE_CURSOR TO_COLUMN "%*s%s" RESTORE_CURSOR, width - covered,
			(int)(covered - length), "", text);
	else
		fprintf(stderr, "\r%s" ERASE_TO_END, text);
	line->drawn_length = length;
}

void status_line_draw(struct status_line *line, const char *format, ...)
{
	auto_buffer struct buffer printable = {0};
	char text[512];

	FORMAT_INTO(text, format);
	text_append_printable(&printable, text);
	line->drawn_at = monotonic_now();
	draw(line, buffer_string(&printable));
}

void status_line_clear(struct status_line *line)
{
	if (line->drawn_length)
		draw(line, (char[]){""});
}
