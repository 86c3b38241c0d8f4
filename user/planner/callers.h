/* Who calls some functions from within their own file. */
#pragma once

#include "planner/function_body.h"

struct callers {
	VEC(u64) return_addresses; /* of what looks like a direct call; it may be part of something
				      else */
	bool has_others;	   /* it is exported or jumped to, or its address is taken */
};

/* `by_entry` maps each function's address to its struct callers, which is filled in. */
void find_callers(const struct binary *binary, const struct map *by_entry);
