/*
 * Lines of `key = value`. It is ours because inih cuts a line at 200 bytes, takes an indented line
 * to continue the one above, and has neither quotes nor keys without a value.
 */
#pragma once

#include "base/error.h"

struct ini_line {
	unsigned number;
	const char *key;      /* in lower case, with - for _, and no dashes in front */
	const char *value;    /* without quotes or a comment; NULL if the key stands alone */
	const char *as_typed; /* the same, but with what only looks like a comment */
};

typedef bool ini_visitor(void *context, const struct ini_line *line, struct error *error);

/* It changes the text, whose lines end in \n. Sections are only headings. An error names the line.
 */
bool read_ini(char *text, ini_visitor *visit, void *context, struct error *error);
