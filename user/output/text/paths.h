/* A stack for a terminal: "main > parse > read", wrapped, with each run of one function as one
 * step. */
#pragma once

#include "base/vec.h"

#define PLAIN_WIDTH 100 /* where there is no terminal to ask */
#define MIN_WRAPPING_WIDTH 60

static inline size_t wrapping_width(size_t terminal_width)
{
	return max_u64(terminal_width ?: PLAIN_WIDTH, MIN_WRAPPING_WIDTH);
}

struct path_layout {
	size_t indent; /* of the lines after the first, whose own has been printed */
	size_t width;  /* of the terminal, or 0 */
	size_t lines;  /* at most; the outermost callers, which say the least, give way */
};

/* The names are outermost first. It ends the line. */
void print_path(FILE *out, const char *const *names, size_t count, struct path_layout layout);
