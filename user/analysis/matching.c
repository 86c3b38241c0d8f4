#include "analysis/matching.h"

#include "analysis/build_names.h"
#include "base/text.h"

#define LEFT_OVER 0 /* the group of modules that only one side has, and of frames without one */

struct matcher {
	struct matching *matching;
	const struct results *sides[SIDE_COUNT];
	struct interner stems, builds;	    /* a group is the ID of its stem */
	struct map stems_used, builds_used; /* by (side, ID) */
	struct map frames;		    /* the matching's, by (group, name) */
	struct map group_by_name;	    /* a module's name in the matching, to its group + 1 */
	bool *is_used[SIDE_COUNT];	    /* by stack */
	struct buffer text;
};

static u32 stem_of(struct matcher *matcher, const struct catalog *catalog, u32 module)
{
	matcher->text.size = 0;
	append_module_stem(&matcher->text,
			   catalog_string(catalog, catalog_module(catalog, module)->name));
	return interner_add(&matcher->stems, buffer_string(&matcher->text), matcher->text.size);
}

/* 0 if it has no build ID. */
static u32 build_of(struct matcher *matcher, const struct catalog *catalog, u32 module)
{
	const char *id = catalog_string(catalog, catalog_module(catalog, module)->build_id);

	return interner_add(&matcher->builds, id, strlen(id));
}

/* A catalog can hold more stacks and modules than its profile uses, as after a selection. */
static void find_used(struct matcher *matcher, enum side side)
{
	const struct catalog *catalog = &matcher->sides[side]->catalog;
	bool *is_used = matcher->is_used[side] = xcalloc(catalog->stacks.count, sizeof(bool));
	auto_free bool *is_noted = xcalloc(catalog->modules.entries.count, sizeof(bool));

	vec_for_each(entry, &results_profile(matcher->sides[side])->entries)
		for (u32 at = entry->stack; at && !is_used[at];
		     at = catalog_stack(catalog, at).caller)
			is_used[at] = true;
	for (u32 stack = 1; stack < catalog->stacks.count; stack++) {
		u32 module = innermost_frame_of(catalog, stack)->module;

		if (!is_used[stack] || is_noted[module])
			continue;
		is_noted[module] = true;
		map_put(&matcher->stems_used, pair_key(side, stem_of(matcher, catalog, module)), 1);
		map_put(&matcher->builds_used, pair_key(side, build_of(matcher, catalog, module)),
			1);
	}
}

static bool is_on_both_sides(const struct map *used, u32 id)
{
	return id && map_get(used, pair_key(BEFORE, id)) && map_get(used, pair_key(AFTER, id));
}

/* Returns the name to show, and leaves in `text` what the function is known by on both sides. */
static const char *name_for_matching(struct matcher *matcher, const struct catalog *catalog,
				     const struct frame *frame)
{
	const char *name = frame_name(catalog, frame), *offset = offset_in_name(name);
	u32 build = build_of(matcher, catalog, frame->module);
	struct buffer *text = &matcher->text;

	text->size = 0;
	/* In a build that both have, the offset is enough, whatever the module is called. */
	if (offset && is_on_both_sides(&matcher->builds_used, build)) {
		buffer_text(text, interner_data(&matcher->builds, build));
		buffer_text(text, offset);
		return name;
	}
	if (offset)
		buffer_text(text, UNMATCHED_NAME);
	else
		append_function_stem(text, name);
	return buffer_string(text);
}

/* Whether a function was inlined is left out, as that too changes with the build. */
static u32 matched_frame(struct matcher *matcher, const struct catalog *catalog, u32 id)
{
	struct catalog *matched = &matcher->matching->catalog;
	const struct frame *frame = catalog_frame(catalog, id);
	u32 stem = stem_of(matcher, catalog, frame->module);
	u32 group = is_on_both_sides(&matcher->stems_used, stem) ? stem : LEFT_OVER;
	u32 name = catalog_add_string(matched, name_for_matching(matcher, catalog, frame));
	/* With no name to go by, nothing suggests that two modules are one that was renamed. */
	bool is_unnamed = !strcmp(catalog_string(matched, name), UNMATCHED_NAME);
	u64 key = pair_key(is_unnamed ? stem : group,
			   catalog_add_string(matched, buffer_string(&matcher->text)));
	u32 found = map_get(&matcher->frames, key);

	if (found)
		return found;

	u32 module_name = catalog_add_string(matched, frame_module_name(catalog, frame));
	struct frame added = {.name = name, .flags = frame->flags & FRAME_KERNEL};

	added.module = catalog_add_module(matched, (struct module){module_name});
	found = catalog_add_frame(matched, added);
	map_put(&matcher->frames, key, found);
	map_put(&matcher->group_by_name, module_name, group + 1);
	return found;
}

/* Adds the side's entries to both profiles, so that they have the same ones in the same order. */
static void add_side(struct matcher *matcher, enum side side, struct profile profiles[SIDE_COUNT])
{
	const struct catalog *catalog = &matcher->sides[side]->catalog;
	struct catalog *matched = &matcher->matching->catalog;
	auto_free u32 *frames = xcalloc(catalog->frames.entries.count, sizeof(u32));
	auto_free u32 *stacks = xcalloc(catalog->stacks.count, sizeof(u32));

	/* A caller's ID is below those of its callees. */
	for (u32 id = 1; id < catalog->stacks.count; id++) {
		struct stack stack = catalog_stack(catalog, id);

		if (!matcher->is_used[side][id])
			continue;
		if (!frames[stack.frame])
			frames[stack.frame] = matched_frame(matcher, catalog, stack.frame);
		stacks[id] = catalog_add_stack(matched, stacks[stack.caller], frames[stack.frame]);
	}
	stacks[0] = catalog_add_stack(matched, 0, matched_frame(matcher, catalog, 0));
	vec_for_each(entry, &results_profile(matcher->sides[side])->entries) {
		struct profile_entry empty = {.stack = stacks[entry->stack]};

		profile_add(&profiles[!side], empty);
		empty.weight = entry->weight;
		profile_add(&profiles[side], empty);
	}
}

void matching_init(struct matching *matching, const struct results *before,
		   const struct results *after)
{
	struct matcher matcher = {matching, {before, after}};
	struct profile profiles[SIDE_COUNT] = {0};

	*matching = (struct matching){0};
	catalog_init(&matching->catalog);
	interner_add(&matcher.stems, "", 0);
	interner_add(&matcher.builds, "", 0);
	find_used(&matcher, BEFORE);
	find_used(&matcher, AFTER);
	/* The first to name a function decides how it is shown. */
	add_side(&matcher, AFTER, profiles);
	add_side(&matcher, BEFORE, profiles);
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		call_tree_init(&matching->trees[side], &profiles[side], &matching->catalog);
		profile_deinit(&profiles[side]);
		free(matcher.is_used[side]);
	}
	vec_for_each(function, &matching->trees[AFTER].functions) {
		u32 module = catalog_add_string(&matching->catalog, function->module);
		bool is_state =
			results_weight(after)->ends_in_marks && !*function->module &&
			!is_listed("[unknown],[incomplete],[cut]," TRIMMED_MARK, function->name);
		bool is_placeholder =
			*function->name == '[' && ends_with(function->name, "]") && !is_state;

		vec_push(&matching->functions,
			 {map_get(&matcher.group_by_name, module) - 1, is_placeholder});
	}
	matching->group_count = matcher.stems.entries.count;
	interner_deinit(&matcher.stems);
	interner_deinit(&matcher.builds);
	map_deinit(&matcher.stems_used);
	map_deinit(&matcher.builds_used);
	map_deinit(&matcher.frames);
	map_deinit(&matcher.group_by_name);
	buffer_deinit(&matcher.text);
}

void matching_deinit(struct matching *matching)
{
	for (enum side side = 0; side < SIDE_COUNT; side++)
		call_tree_deinit(&matching->trees[side]);
	vec_deinit(&matching->functions);
	catalog_deinit(&matching->catalog);
}
