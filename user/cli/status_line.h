/* A line on standard error that is redrawn in place. Without a terminal it does nothing. */
#pragma once

#include "base/common.h"

/* A zeroed one is ready. */
struct status_line {
	/*
	 * Another program writes to the terminal too, so keep to its right edge and off its cursor.
	 */
	bool is_shared;
	u64 drawn_at;
	size_t drawn_length;
};

/* Whether it is time to draw again. */
bool status_line_is_due(const struct status_line *line);
void status_line_draw(struct status_line *line, const char *format, ...) PRINTF_LIKE(2, 3);
void status_line_clear(struct status_line *line);
