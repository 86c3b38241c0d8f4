#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void (*debug_handler)(const char *line), (*notice_handler)(const char *line);

void log_set_handler(void (*handler)(const char *line))
{
	debug_handler = handler;
}

void log_set_notice_handler(void (*handler)(const char *line))
{
	notice_handler = handler;
}

PRINTF_LIKE(2, 0)
static void log_to(void (*handler)(const char *line), const char *format, va_list args)
{
	char line[2048];

	if (!handler)
		return;
	vsnprintf(line, sizeof(line), format, args);
	handler(line);
}

void log_debug(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log_to(debug_handler, format, args);
	va_end(args);
}

void log_notice(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log_to(notice_handler, format, args);
	va_end(args);
}

void log_lines(char *text)
{
	for (char *line; (line = strsep(&text, "\n"));)
		if (*line)
			log_debug("%s", line);
}
