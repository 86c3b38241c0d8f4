#include "analysis/grouped_stacks.h"

static u32 move_under(struct stack_grouper *grouper, u32 root, u32 stack)
{
	struct catalog *catalog = &grouper->results->catalog;
	u32 frames[MAX_STACK_DEPTH], moved = map_get(&grouper->moved, pair_key(root, stack));

	if (moved)
		return moved;
	moved = catalog_add_frames(catalog, root, frames,
				   catalog_stack_frames(catalog, stack, frames));
	map_put(&grouper->moved, pair_key(root, stack), moved);
	return moved;
}

void stack_grouper_move(struct stack_grouper *grouper, struct profile_entry *entry)
{
	if (!grouper->group_by)
		return;

	struct catalog *catalog = &grouper->results->catalog;
	const char *key =
		label_groups_find(&grouper->groups, grouper->results, entry, grouper->group_by)
			->key;

	entry->stack = move_under(grouper, catalog_add_mark(catalog, 0, *key ? key : UNLABELLED),
				  entry->stack);
}

void stack_grouper_deinit(struct stack_grouper *grouper)
{
	label_groups_deinit(&grouper->groups);
	map_deinit(&grouper->moved);
}

void grouped_tree_init(struct call_tree *tree, struct results *results, const char *group_by)
{
	struct stack_grouper grouper = {results, group_by};
	const struct profile *profile = results_profile(results);
	struct profile grouped = {0};

	for (size_t i = 0; group_by && i < profile->entries.count; i++) {
		struct profile_entry entry = profile->entries.items[i];

		stack_grouper_move(&grouper, &entry);
		profile_add(&grouped, entry);
	}
	call_tree_init(tree, group_by ? &grouped : profile, &results->catalog);
	profile_deinit(&grouped);
	stack_grouper_deinit(&grouper);
}
