/* Lines for whoever runs the program. They go nowhere until a handler is set. */
#pragma once

#include "base/common.h"

/* Diagnostics for --verbose. */
extern void (*log_debug_handler)(const char *line);
void log_debug(const char *format, ...) PRINTF_LIKE(1, 2);
/* The same for each line of a text, which it cuts up. */
void log_lines(char *text);

/* What the user always sees, on standard error. */
extern void (*log_notice_handler)(const char *line);
void log_notice(const char *format, ...) PRINTF_LIKE(1, 2);
