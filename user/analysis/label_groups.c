#include "analysis/label_groups.h"

#include "base/text.h"
#include "model/own_labels.h"

#define MANY_VALUES 100

static const char *keep_text(struct label_groups *groups, const char *text)
{
	return interner_data(&groups->texts, interner_add(&groups->texts, text, strlen(text)));
}

/* A key that explains why labels are missing is kept, so that time is not just "unlabelled". */
static bool groups_by(const char *group_by, const char *key)
{
	if (!group_by || (is_listed(group_by, key) && task_key_named(key) == TASK_KEY_LIMIT))
		return true;
	if (!explains_missing_labels(key))
		return false;
	for (const char *at = group_by; at; at = strchr(at + 1, ','))
		if (at[at != group_by] != '@')
			return true;
	return false;
}

static void list_pairs(struct label_groups *groups, const struct results *results,
		       const struct profile_entry *entry)
{
	const struct catalog *catalog = &results->catalog;
	size_t count;
	const struct label_pair *pairs = catalog_labels(catalog, entry->labels, &count);

	for (size_t i = 0; i < count; i++) {
		const char *key = catalog_string(catalog, pairs[i].key);

		if (groups_by(groups->group_by, key))
			vec_push(&groups->pairs, {key, catalog_string(catalog, pairs[i].value)});
	}
	for (enum task_key key = 0; groups->group_by && key < TASK_KEY_LIMIT; key++) {
		struct caption storage;
		const char *value =
			task_key_value(&results->tasks, catalog, entry->thread, key, &storage);

		if (*value && is_listed(groups->group_by, task_key_names[key]))
			vec_push(&groups->pairs, {task_key_names[key], keep_text(groups, value)});
	}
}

static int compare_pairs(const void *left, const void *right)
{
	const struct group_pair *a = left, *b = right;

	return strcmp(a->key, b->key) ?: strcmp(a->value, b->value);
}

/* pprof allows a key several values, and an object does not, so they are joined with commas. */
static void join_repeated_keys(struct label_groups *groups, size_t first)
{
	struct group_pair *pairs = groups->pairs.items;
	size_t count = groups->pairs.count, kept = first;

	for (size_t i = first, next; i < count; i = next) {
		auto_buffer struct buffer joined = {0};

		buffer_text(&joined, pairs[i].value);
		for (next = i + 1; next < count && !strcmp(pairs[next].key, pairs[i].key); next++)
			buffer_format(&joined, ",%s", pairs[next].value);
		pairs[kept] = pairs[i];
		if (next > i + 1)
			pairs[kept].value = keep_text(groups, buffer_string(&joined));
		kept++;
	}
	groups->pairs.count = kept;
}

static void append_escaped(struct buffer *out, const char *text)
{
	for (; *text; text++) {
		if (strchr("|=\\", *text))
			buffer_text(out, "\\");
		buffer_append(out, text, 1);
	}
}

static u32 find_group(struct label_groups *groups, const struct results *results,
		      const struct profile_entry *entry)
{
	auto_buffer struct buffer key = {0};
	size_t first = groups->pairs.count;

	list_pairs(groups, results, entry);
	if (groups->pairs.count > first) {
		sort_items(groups->pairs.items + first, groups->pairs.count - first,
			   sizeof(struct group_pair), compare_pairs);
		join_repeated_keys(groups, first);
	}
	for (size_t i = first; i < groups->pairs.count; i++) {
		buffer_text(&key, i > first ? "|" : "");
		append_escaped(&key, groups->pairs.items[i].key);
		buffer_text(&key, "=");
		append_escaped(&key, groups->pairs.items[i].value);
	}

	u32 index = interner_add(&groups->keys, buffer_string(&key), key.size);

	if (index < groups->list.count)
		groups->pairs.count = first;
	else
		vec_push(&groups->list,
			 {interner_data(&groups->keys, index), first, groups->pairs.count - first});
	return index;
}

/* The entry's group, which is added if it is new. */
static struct label_group *group_of(struct label_groups *groups, const struct results *results,
				    const struct profile_entry *entry)
{
	u64 context = pair_key(groups->group_by ? entry->thread : 0, entry->labels);
	u64 found = map_get(&groups->by_context, context);

	if (!found) {
		found = find_group(groups, results, entry) + 1;
		map_put(&groups->by_context, context, found);
	}
	return &groups->list.items[found - 1];
}

static struct task_sums *find_sums(struct task_visitor *visitor, u32 thread, u32 labels)
{
	struct profile_entry entry = {thread, labels};

	return &group_of(visitor->context, visitor->results, &entry)->sums;
}

void label_groups_init(struct label_groups *groups, const struct results *results,
		       const char *group_by)
{
	*groups = (struct label_groups){group_by};
	sum_tasks(&(struct task_visitor){find_sums, results, groups});
}

void label_groups_sort_keys(const struct label_groups *groups, struct buffer *few,
			    struct buffer *many)
{
	SCOPED(interner) keys = {0}, pairs = {0};
	auto_map struct map counts = {0};

	vec_for_each(pair, &groups->pairs) {
		size_t before = pairs.entries.count;
		u32 key = interner_add(&keys, pair->key, strlen(pair->key));

		if (interner_add(&pairs, pair, sizeof(*pair)) == before)
			map_put(&counts, key, map_get(&counts, key) + 1);
	}
	for (u32 key = 0; key < keys.entries.count; key++) {
		struct buffer *list = map_get(&counts, key) > MANY_VALUES ? many : few;

		buffer_text(list, list->size ? "," : "");
		buffer_text(list, interner_data(&keys, key));
	}
}

void label_groups_deinit(struct label_groups *groups)
{
	vec_deinit(&groups->list);
	vec_deinit(&groups->pairs);
	interner_deinit(&groups->keys);
	interner_deinit(&groups->texts);
	map_deinit(&groups->by_context);
}

void stack_grouper_move(struct stack_grouper *grouper, struct profile_entry *entry)
{
	if (!grouper->groups.group_by)
		return;

	struct catalog *catalog = &grouper->results->catalog;
	const struct label_group *group = group_of(&grouper->groups, grouper->results, entry);
	u32 root = catalog_add_mark(catalog, 0, *group->key ? group->key : UNLABELLED);
	u64 key = pair_key(root, entry->stack);
	u32 frames[MAX_STACK_DEPTH], moved = map_get(&grouper->moved, key);

	if (!moved) {
		moved = catalog_add_frames(catalog, root, frames,
					   catalog_stack_frames(catalog, entry->stack, frames));
		map_put(&grouper->moved, key, moved);
	}
	entry->stack = moved;
}

void stack_grouper_deinit(struct stack_grouper *grouper)
{
	label_groups_deinit(&grouper->groups);
	map_deinit(&grouper->moved);
}

void grouped_tree_init(struct call_tree *tree, struct results *results, const char *group_by)
{
	SCOPED(stack_grouper) grouper = {results, {group_by}};
	const struct profile *profile = results_profile(results);
	SCOPED(profile) grouped = {0};

	for (size_t i = 0; group_by && i < profile->entries.count; i++) {
		struct profile_entry entry = profile->entries.items[i];

		stack_grouper_move(&grouper, &entry);
		profile_add(&grouped, entry);
	}
	call_tree_init(tree, group_by ? &grouped : profile, &results->catalog);
}
