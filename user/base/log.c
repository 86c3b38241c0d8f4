#include "base/log.h"

#include <stdio.h>
#include <string.h>

#define MAX_LINE_SIZE 2048

void (*log_debug_handler)(const char *line), (*log_notice_handler)(const char *line);

void log_debug(const char *format, ...)
{
	char line[MAX_LINE_SIZE];

	if (!log_debug_handler)
		return;
	FORMAT_INTO(line, format);
	log_debug_handler(line);
}

void log_notice(const char *format, ...)
{
	char line[MAX_LINE_SIZE];

	if (!log_notice_handler)
		return;
	FORMAT_INTO(line, format);
	log_notice_handler(line);
}

void log_lines(char *text)
{
	for (char *line; (line = strsep(&text, "\n"));)
		if (*line)
			log_debug("%s", line);
}
