/* Diagnostics for --verbose. They go nowhere until a handler is set. */
#pragma once

#include "base/common.h"

void log_set_handler(void (*handler)(const char *line));
void log_debug(const char *format, ...) PRINTF_LIKE(1, 2);
