#include "analysis/label_groups.h"

#include "model/task_keys.h"

static const char *keep_text(struct label_groups *groups, const char *text, size_t size)
{
	return interner_data(&groups->texts, interner_add(&groups->texts, text, size));
}

static bool is_listed(const char *list, const char *key)
{
	for (size_t size; *list; list += size + (list[size] == ',')) {
		size = strcspn(list, ",");
		if (!strncmp(list, key, size) && !key[size])
			return true;
	}
	return false;
}

static void list_pairs(struct label_groups *groups, const struct results *results,
		       const struct profile_entry *entry, const char *group_by)
{
	const struct catalog *catalog = &results->catalog;
	size_t count;
	const struct label_pair *pairs = catalog_labels(catalog, entry->labels, &count);

	for (size_t i = 0; i < count; i++) {
		const char *key = catalog_string(catalog, pairs[i].key);

		if (!group_by ||
		    (is_listed(group_by, key) && task_key_named(key) == TASK_KEY_LIMIT))
			vec_push(&groups->pairs, {key, catalog_string(catalog, pairs[i].value)});
	}
	for (enum task_key key = 0; group_by && key < TASK_KEY_LIMIT; key++) {
		struct label storage;
		const char *value =
			task_key_value(&results->tasks, catalog, entry->thread, key, &storage);

		if (*value && is_listed(group_by, task_key_names[key]))
			vec_push(&groups->pairs,
				 {task_key_names[key], keep_text(groups, value, strlen(value))});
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
	size_t kept = first;

	for (size_t i = first, next; i < groups->pairs.count; i = next) {
		auto_buffer struct buffer joined = {0};

		buffer_text(&joined, pairs[i].value);
		for (next = i + 1;
		     next < groups->pairs.count && !strcmp(pairs[next].key, pairs[i].key); next++) {
			buffer_text(&joined, ",");
			buffer_text(&joined, pairs[next].value);
		}
		pairs[kept] = pairs[i];
		if (next > i + 1)
			pairs[kept].value = keep_text(groups, buffer_string(&joined), joined.size);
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
		      const struct profile_entry *entry, const char *group_by)
{
	auto_buffer struct buffer key = {0};
	size_t first = groups->pairs.count;

	list_pairs(groups, results, entry, group_by);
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

struct grouping {
	struct label_groups *groups;
	const struct results *results;
	const char *group_by;
	struct map by_context; /* (thread, labels) to the group's index + 1 */
};

static struct time_sums *sums_for(struct grouping *grouping, const struct profile_entry *entry)
{
	u64 context = pair_key(grouping->group_by ? entry->thread : 0, entry->labels);
	u64 found = map_get(&grouping->by_context, context);

	if (!found) {
		found = find_group(grouping->groups, grouping->results, entry, grouping->group_by) +
			1;
		map_put(&grouping->by_context, context, found);
	}
	return &grouping->groups->list.items[found - 1].sums;
}

void label_groups_init(struct label_groups *groups, const struct results *results,
		       const char *group_by)
{
	struct grouping grouping = {groups, results, group_by};

	*groups = (struct label_groups){0};
	vec_for_each(entry, &results->cpu.entries)
		weight_add(&sums_for(&grouping, entry)->cpu, entry->weight);
	for (enum wait_kind kind = 0; kind < WAIT_KIND_LIMIT; kind++)
		vec_for_each(entry, &results->waits.by_kind[kind].entries)
			weight_add(&sums_for(&grouping, entry)->waits[kind], entry->weight);
	map_deinit(&grouping.by_context);
}

void label_groups_deinit(struct label_groups *groups)
{
	vec_deinit(&groups->list);
	vec_deinit(&groups->pairs);
	interner_deinit(&groups->keys);
	interner_deinit(&groups->texts);
}
