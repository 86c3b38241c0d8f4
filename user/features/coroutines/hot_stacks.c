#include "features/coroutines/engine.h"

#define MAX_HOT_STACKS 128

/* When it is full, a newcomer takes over the lightest, so that one that is frequent gets in. */
void hot_stacks_add(hot_stack_list *stacks, struct hot_stack more)
{
	struct hot_stack *lightest = stacks->items;

	vec_for_each(known, stacks) {
		if (known->stack == more.stack) {
			known->weight_ns += more.weight_ns;
			return;
		}
		lightest = known->weight_ns < lightest->weight_ns ? known : lightest;
	}
	if (stacks->count < MAX_HOT_STACKS || !lightest) {
		vec_push(stacks, more);
		return;
	}
	more.weight_ns += lightest->weight_ns;
	*lightest = more;
}

struct candidate {
	const struct hot_stack *hot;
	u32 *frames;
	size_t depth;
};

/* Stacks that end at this depth go together. */
static u64 name_at(const struct catalog *catalog, const struct candidate *candidate, size_t depth)
{
	return depth < candidate->depth ? catalog_frame(catalog, candidate->frames[depth])->name
					: UINT64_MAX;
}

/* Keeps those under the heaviest function at that depth, and returns how many they are. */
static size_t narrow(struct candidate *candidates, size_t count, const struct catalog *catalog,
		     size_t depth)
{
	auto_map struct map weights = {0};
	u64 heaviest = name_at(catalog, candidates, depth);
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		u64 name = name_at(catalog, &candidates[i], depth);

		map_put(&weights, name, map_get(&weights, name) + candidates[i].hot->weight_ns + 1);
		heaviest = map_get(&weights, name) > map_get(&weights, heaviest) ? name : heaviest;
	}
	for (size_t i = 0; i < count; i++) {
		if (name_at(catalog, &candidates[i], depth) == heaviest)
			candidates[kept++] = candidates[i];
		else
			free(candidates[i].frames);
	}
	return kept;
}

struct hot_stack hottest_stack(const hot_stack_list *stacks, const struct catalog *catalog)
{
	struct candidate candidates[MAX_HOT_STACKS];
	struct hot_stack hottest = {0};
	size_t count = stacks->count;

	if (count < 2)
		return count ? *stacks->items : hottest;
	for (size_t i = 0; i < count; i++) {
		const struct hot_stack *hot = &stacks->items[i];
		u32 *frames = xcalloc(catalog_stack(catalog, hot->stack).depth + 1, sizeof(u32));

		candidates[i] = (struct candidate){
			hot, frames, catalog_stack_frames(catalog, hot->stack, frames)};
	}
	for (size_t depth = 0; count > 1 && depth <= candidates->depth; depth++)
		count = narrow(candidates, count, catalog, depth);
	for (size_t i = 0; i < count; i++) {
		hottest = candidates[i].hot->weight_ns >= hottest.weight_ns ? *candidates[i].hot
									    : hottest;
		free(candidates[i].frames);
	}
	return hottest;
}
