#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

static void (*log_handler)(const char *line);

void log_set_handler(void (*handler)(const char *line))
{
	log_handler = handler;
}

void log_debug(const char *format, ...)
{
	char line[1024];
	va_list args;

	if (!log_handler)
		return;
	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	log_handler(line);
}
