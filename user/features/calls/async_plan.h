/* The probes that time async functions. They share the plan of the coroutines' hooks. */
#pragma once

#include "features/calls/hooks.h"

#define NONE_CAN_BE_PROBED \
	"none of the functions that --calls matches can be probed; --list says why"

/*
 * Call it as a file's ordinary functions are planned. It appends the matches that remain, which are
 * not the parts of async functions. They share their names.
 */
void find_async_functions(const struct file_planning *planning, match_list *ordinary);

extern const struct plan_type async_plan;

/* The definition of one that is timed in the plan's file, or NULL. */
const struct source_frame *find_async_function(const struct plan *plan, const char *name,
					       enum seen_ends *ends);
/* Whether the patterns are for functions of this runtime that are named only as they run. */
bool times_unlisted(const struct plan *plan, const struct async_hooks *hooks);
