#include <ctype.h>

#include "base/text.h"
#include "model/own_labels.h"
#include "model/place.h"
#include "output/push/formats.h"

/* Each origin and each label's value is a series, of which a backend takes only so many. */
#define MAX_ORIGINS 500
#define MAX_NAME_LENGTH 200

struct lister {
	struct results *results;
	struct push_choices choices;
	pushed_samples *samples;
	struct interner origins, keys;
};

static u32 add_shortened(struct catalog *catalog, const char *text, size_t size)
{
	auto_free char *copy = must_exist(strndup(text, size));

	text_shorten(copy, MAX_NAME_LENGTH);
	return catalog_add_string(catalog, copy);
}

static u32 add_place_value(struct catalog *catalog, u32 place, enum place_key key)
{
	return add_shortened(catalog, place_text(catalog, place, key) ?: "", MAX_STRING_SIZE);
}

static u32 name_service(struct lister *lister, const struct task_process *process)
{
	struct catalog *catalog = &lister->results->catalog;
	const char *unit = place_text(catalog, process->place, PLACE_UNIT) ?: "";
	const char *name = catalog_string(catalog, process->name);

	if (lister->choices.service)
		return add_shortened(catalog, lister->choices.service, MAX_STRING_SIZE);
	if (place_value(catalog, process->place, PLACE_CONTAINER))
		return add_place_value(catalog, process->place, PLACE_CONTAINER);
	if (ends_with(unit, ".service"))
		return add_shortened(catalog, unit, strlen(unit) - strlen(".service"));
	/* The kernel's threads are numbered after a slash. */
	return add_shortened(catalog, name, strcspn(name, "/"))
		       ?: catalog_add_string(catalog, "unknown");
}

static struct origin origin_of(struct lister *lister, u32 thread)
{
	struct catalog *catalog = &lister->results->catalog;
	const struct task_process *process = tasks_process_of(&lister->results->tasks, thread);
	struct origin origin = {name_service(lister, process),
				add_place_value(catalog, process->place, PLACE_CONTAINER),
				add_place_value(catalog, process->place, PLACE_POD),
				add_place_value(catalog, process->place, PLACE_NAMESPACE)};

	return interner_add(&lister->origins, &origin, sizeof(origin)) < MAX_ORIGINS
		       ? origin
		       : (struct origin){catalog_add_string(catalog, "other")};
}

static u32 plain_key(struct catalog *catalog, const char *key)
{
	bool is_taken = is_listed("service_name,host,container,pod,namespace", key);
	auto_free char *plain =
		xasprintf("%s%s", isalpha((u8)*key) && !is_taken ? "" : "label_", key);

	for (char *at = plain; *at; at++)
		*at = isalnum((u8)*at) ? *at : '_';
	return catalog_add_string(catalog, plain);
}

static u32 chosen_labels(struct lister *lister, u32 labels)
{
	struct catalog *catalog = &lister->results->catalog;
	struct label_pair kept[MAX_PUSHED_LABELS];
	size_t count, kept_count = 0;
	const struct label_pair *pairs = catalog_labels(catalog, labels, &count);

	for (size_t i = 0; i < count && kept_count < MAX_PUSHED_LABELS; i++) {
		const char *key = catalog_string(catalog, pairs[i].key);
		struct label_pair pair = pairs[i];
		size_t same = 0;

		if (!pair.value || !is_listed(lister->choices.label_keys ?: "", key))
			continue;
		if (lister->choices.is_for_pyroscope)
			pair.key = plain_key(catalog, key + is_own_label_key(key));
		while (same < kept_count && kept[same].key != pair.key)
			same++;
		if (same == kept_count)
			kept[kept_count++] = pair;
	}
	return catalog_add_labels(catalog, kept, kept_count);
}

static void add_profile(struct lister *lister, u32 type)
{
	vec_for_each(entry, &weight_types[type]->profile(lister->results)->entries) {
		struct pushed_sample sample = {type, origin_of(lister, entry->thread),
					       chosen_labels(lister, entry->labels), entry->stack};
		u32 index =
			interner_add(&lister->keys, &sample,
				     offsetof(struct pushed_sample, stack) + sizeof(sample.stack));

		if (index == lister->samples->count)
			vec_push(lister->samples, sample);
		weight_add(&lister->samples->items[index].weight, entry->weight);
	}
}

static int compare_samples(const void *left, const void *right)
{
	return memcmp(left, right, offsetof(struct pushed_sample, stack) + sizeof(u32));
}

void list_pushed_samples(struct results *results, struct push_choices choices,
			 pushed_samples *samples)
{
	struct lister lister = {results, choices, samples};

	for (u32 i = 0; weight_types[i]; i++) {
		const struct weight_type *counted = weight_types[i]->counts_of;

		if (counted ? counted->pushed_as && !choices.is_for_pyroscope
			    : !!weight_types[i]->pushed_as)
			add_profile(&lister, i);
	}
	vec_sort(samples, compare_samples);
	interner_deinit(&lister.origins);
	interner_deinit(&lister.keys);
}

size_t count_of_one_profile(const struct pushed_sample *samples, size_t count)
{
	size_t same = 1;

	while (same < count &&
	       !memcmp(samples, samples + same, offsetof(struct pushed_sample, labels)))
		same++;
	return same;
}
