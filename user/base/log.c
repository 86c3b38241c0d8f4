#include "base/log.h"

#include <stdio.h>
#include <string.h>

#define MAX_LINE_SIZE 2048

static void (*debug_handler)(const char *line), (*notice_handler)(const char *line);

void log_set_handler(void (*handler)(const char *line))
{
	debug_handler = handler;
}

void log_set_notice_handler(void (*handler)(const char *line))
{
	notice_handler = handler;
}

void log_debug(const char *format, ...)
{
	char line[MAX_LINE_SIZE];

	if (!debug_handler)
		return;
	FORMAT_INTO(line, format);
	debug_handler(line);
}

void log_notice(const char *format, ...)
{
	char line[MAX_LINE_SIZE];

	if (!notice_handler)
		return;
	FORMAT_INTO(line, format);
	notice_handler(line);
}

void log_lines(char *text)
{
	for (char *line; (line = strsep(&text, "\n"));)
		if (*line)
			log_debug("%s", line);
}
