/* What someone may have meant by a pattern that matches nothing. */
#pragma once

#include "model/language.h"
#include "process/binary.h"

#define MAX_NEAR_NAMES 5

/* A zeroed one, given a pattern, is empty. */
struct near_names {
	const char *pattern;
	const struct language_facts *language; /* the target's, if it cannot be probed */
	struct {
		size_t distance;
		char *name;
	} list[MAX_NEAR_NAMES]; /* the nearest first */
};

void near_names_search(struct near_names *near, const struct binary *binary);
/* To follow "matches no function". It empties the list, and the caller frees the text. */
char *near_names_take(struct near_names *near);
