/*
 * The summary's sections on the profile that --type chooses: its functions and call paths, and the
 * chosen functions' callers, callees and source lines. A sample counts once in a row, however often
 * recursion repeats that call or line.
 */
#pragma once

#include "analysis/summary.h"

extern const struct section profile_sections[];
/* The first of those by total time instead, with callers before their callees on a tie. */
extern const struct section functions_by_total;

/* For `top`: initializes the table with the callers of just that function, in no order. */
void list_callers(const struct summary *summary, const char *name, const char *module,
		  struct table *table);

/*
 * Nearly all stacks begin alike, and the last of those calls can stand for them all. This drops the
 * others from a table whose first column names the tree's functions, if it has over `room` rows.
 */
void drop_common_callers(struct table *table, const struct call_tree *tree, size_t room);

enum {
	FUNCTION_NAME,
	FUNCTION_MODULE,
	FUNCTION_SELF,
	FUNCTION_TOTAL,
	FUNCTION_SELF_SAMPLES,
	FUNCTION_TOTAL_SAMPLES
};
enum { NEIGHBOUR_NAME, NEIGHBOUR_MODULE, NEIGHBOUR_TIME, NEIGHBOUR_SAMPLES };
enum { PATH_STACK, PATH_TIME, PATH_SAMPLES };
