/*
 * Two profiles, perhaps of different builds, as two call trees of the same shape: a node or a
 * function has the same index in both, with no weight where that profile lacks it.
 *
 * Functions match by name, without what the compiler added. Modules match by name without their
 * version, and those that are left over on either side count as one module that was renamed.
 */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/results.h"

enum side { BEFORE, AFTER, SIDE_COUNT };

/* Stands for all of a module's functions that have only an offset, if the builds differ. */
#define UNMATCHED_NAME "[unnamed code]"

struct matched_function {
	u32 group;	   /* dense; the same for the functions of modules that match */
	bool is_unmatched; /* it stands for code that cannot be matched by name */
};

struct matching {
	struct catalog catalog;
	struct call_tree trees[SIDE_COUNT];
	VEC(struct matched_function) functions; /* as in the trees */
	size_t group_count;
};

void matching_init(struct matching *matching, const struct results *before,
		   const struct results *after);
void matching_deinit(struct matching *matching);
