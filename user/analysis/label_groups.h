/* Time summed by label set, or by the values of chosen keys. */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/section.h"

struct group_pair {
	const char *key, *value;
};

struct label_group {
	const char *key; /* the `k=v` pairs, sorted, escaped and joined with |; "" if it has none */
	size_t first_pair, pair_count;
	struct task_sums sums;
};

/* Of its samples. */
static inline u64 group_time(const struct label_group *group)
{
	return group->sums.weights[0].amount;
}

struct label_groups {
	const char *group_by; /* keys joined with commas, or NULL for all of the program's labels */
	VEC(struct label_group) list;
	VEC(struct group_pair) pairs;
	struct interner keys; /* numbered as the list is */
	struct interner texts;
	struct map by_context; /* (thread, labels) to the group's index + 1 */
};

void label_groups_init(struct label_groups *groups, const struct results *results,
		       const char *group_by);
void label_groups_deinit(struct label_groups *groups);

/* Lists the keys, joined with commas: apart, those with too many values to read, such as IDs. */
void label_groups_sort_keys(const struct label_groups *groups, struct buffer *few,
			    struct buffer *many);

/*
 * For flame graphs with --group-by: puts each stack under a frame that names its group. Set
 * `results` and `groups.group_by`, and zero the rest. Without keys, it changes nothing.
 */
struct stack_grouper {
	struct results *results;
	struct label_groups groups;
	struct map moved; /* by (the group's stack, a stack) */
};

/* Changes the entry's stack. */
void stack_grouper_move(struct stack_grouper *grouper, struct profile_entry *entry);
void stack_grouper_deinit(struct stack_grouper *grouper);

/* The tree of the results' profile, grouped in that way. */
void grouped_tree_init(struct call_tree *tree, struct results *results, const char *group_by);
