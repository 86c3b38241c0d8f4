/*
 * The callers of exactly one function. The summary's own go by a pattern, in which the * of a name
 * such as operator* or main.(*Server).run would take in other functions too.
 */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/table.h"

extern const struct column caller_columns[];

/* Initializes `table` with the function's time under each of its callers, in no order. */
void list_callers(const struct call_tree *tree, const char *name, const char *module,
		  struct table *table);
