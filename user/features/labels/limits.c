#include "features/labels/limits.h"

#include <xxhash.h>

#include "base/units.h"
#include "model/own_labels.h"

#define FEW_VALUES 64

struct pending_set {
	struct label_pair pairs[MAX_LABELS];
	struct limited_key *keys[MAX_LABELS];
	size_t count;
};

/* Takes over the text. */
static void add_note(struct label_limits *limits, char *text)
{
	vec_push(&limits->notes, catalog_add_string(limits->catalog, text));
	free(text);
}

static u64 hash_of(struct bytes text, u64 salt)
{
	return XXH3_64bits_withSeed(text.data, text.size, hash_seed ^ salt);
}

static u32 add_text(struct label_limits *limits, struct bytes text)
{
	return catalog_add_text(limits->catalog, (const char *)text.data, text.size);
}

static struct limited_key *find_key(struct label_limits *limits, struct bytes text)
{
	u64 found = map_get(&limits->key_indices, hash_of(text, 0));

	if (found)
		return &limits->keys.items[found - 1];
	if (limits->keys.count == MAX_DISTINCT_KEYS) {
		if (!limits->has_refused_key)
			add_note(limits,
				 xasprintf("labels have over %u different keys, and the later "
					   "ones are left out; choose some with --label-keys",
					   MAX_DISTINCT_KEYS));
		limits->has_refused_key = true;
		return NULL;
	}
	vec_reserve(&limits->keys, MAX_DISTINCT_KEYS); /* so that they never move */
	vec_push(&limits->keys, {add_text(limits, text)});
	map_put(&limits->key_indices, hash_of(text, 0), limits->keys.count);
	return vec_last(&limits->keys);
}

static u32 find_value(struct label_limits *limits, struct limited_key *key, struct bytes text)
{
	u64 hash = hash_of(text, key->name), found = map_get(&limits->values, hash);

	if (found && !key->is_folded)
		return found - 1;
	if (!key->has_overflowed &&
	    (key->values == MAX_KEY_VALUES ||
	     (key->values >= FEW_VALUES && limits->text_size > MAX_LABEL_TEXT))) {
		key->has_overflowed = true;
		add_note(limits,
			 xasprintf("the label %s has over %s values, and the later ones count "
				   "as " OVERFLOW_LABEL "; --label-keys can leave it out",
				   catalog_string(limits->catalog, key->name),
				   format_count(key->values).text));
	}
	if (key->has_overflowed)
		return catalog_add_string(limits->catalog, OVERFLOW_LABEL);

	u32 value = add_text(limits, text);

	key->values++;
	limits->text_size += text.size;
	map_put(&limits->values, hash, (u64)value + 1);
	return value;
}

static bool has_key(const struct pending_set *pending, const struct limited_key *key)
{
	for (size_t i = 0; i < pending->count; i++)
		if (pending->pairs[i].key == key->name)
			return true;
	return false;
}

/* Keys that each have few enough values can still have too many combinations. */
static bool fold_largest_key(struct label_limits *limits, struct pending_set *pending)
{
	size_t largest = SIZE_MAX;

	for (size_t i = 0; i < pending->count; i++)
		if (!pending->keys[i]->is_folded &&
		    (largest == SIZE_MAX ||
		     pending->keys[i]->values > pending->keys[largest]->values))
			largest = i;
	if (largest == SIZE_MAX || USUAL_LABEL_SETS + limits->extra_sets >= MAX_LABEL_SETS)
		return false;
	pending->keys[largest]->is_folded = pending->keys[largest]->has_overflowed = true;
	pending->pairs[largest].value = catalog_add_string(limits->catalog, OVERFLOW_LABEL);
	limits->extra_sets += LABEL_SET_STEP;
	add_note(limits,
		 xasprintf("labels have too many combinations, so from %s sets on all values "
			   "of %s count as " OVERFLOW_LABEL "; --label-keys can leave it out",
			   format_count(limits->sets.count).text,
			   catalog_string(limits->catalog, pending->pairs[largest].key)));
	return true;
}

/* The same in any order. */
static u64 hash_set(const struct pending_set *pending)
{
	u64 sum = 0;

	for (size_t i = 0; i < pending->count; i++)
		sum += hash_of(bytes_of(&pending->pairs[i], sizeof(pending->pairs[i])), 0);
	return sum;
}

u32 label_limits_add(struct label_limits *limits, const struct label_text *labels, size_t count)
{
	struct pending_set pending;

	pending.count = 0;
	for (size_t i = 0; i < count; i++) {
		struct limited_key *key = find_key(limits, labels[i].key);

		if (!key || has_key(&pending, key))
			continue;
		pending.keys[pending.count] = key;
		pending.pairs[pending.count++] =
			(struct label_pair){key->name, find_value(limits, key, labels[i].value)};
	}

	u32 set = map_get(&limits->sets, hash_set(&pending));

	if (set || !pending.count)
		return set;
	if (limits->sets.count >= USUAL_LABEL_SETS + limits->extra_sets &&
	    !fold_largest_key(limits, &pending)) {
		pending.pairs[0].key = catalog_add_string(limits->catalog, MISSING_KEY);
		pending.pairs[0].value = catalog_add_string(limits->catalog, OVERFLOW_LABEL);
		pending.count = 1;
	}
	set = catalog_add_labels(limits->catalog, pending.pairs, pending.count);
	map_put(&limits->sets, hash_set(&pending), set);
	return set;
}

void label_limits_deinit(struct label_limits *limits)
{
	vec_deinit(&limits->keys);
	map_deinit(&limits->key_indices);
	map_deinit(&limits->values);
	map_deinit(&limits->sets);
	vec_deinit(&limits->notes);
}
