/* For flame graphs with --group-by: puts each stack under a frame that names its group. */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/label_groups.h"

/* Zeroed but for its first two members. Without keys, it changes nothing. */
struct stack_grouper {
	struct results *results;
	const char *group_by;
	struct label_groups groups;
	struct map moved; /* by (the group's stack, a stack) */
};

/* Changes the entry's stack. */
void stack_grouper_move(struct stack_grouper *grouper, struct profile_entry *entry);
void stack_grouper_deinit(struct stack_grouper *grouper);

/* The tree of the results' profile, grouped in that way. */
void grouped_tree_init(struct call_tree *tree, struct results *results, const char *group_by);
