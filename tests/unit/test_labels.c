#include "base/text.h"
#include "features/labels/limits.h"
#include "model/own_labels.h"
#include "profbpf.h"
#include "unit.h"

#define KEYS 20

/* The thread's labels, against a plain array. */
static void the_header_acts_as_a_map(void **state)
{
	int values[KEYS] = {0}, saved[KEYS] = {0};
	struct profbpf_labels captured = {0};
	char key[16], value[16];
	u64 seed = 1;

	for (int step = 1; step < 50000; step++) {
		size_t chosen = random_below(&seed, KEYS), action = random_below(&seed, 100),
		       count = 0;

		for (size_t i = 0; i < KEYS; i++) {
			sprintf(key, "key%zu", i);
			sprintf(value, "%d", values[i]);
			assert_string_equal(profbpf_lookup(key) ?: "0", value);
			count += values[i] != 0;
		}
		sprintf(key, "key%zu", chosen);
		sprintf(value, "%d", step);
		if (action == 0) {
			profbpf_capture(&captured);
			memcpy(saved, values, sizeof(values));
		} else if (action == 1) {
			profbpf_apply(&captured);
			memcpy(values, saved, sizeof(values));
		} else if (action < 10) {
			PROFBPF_TAG_SCOPE(key, value);
		} else if (action < 30) {
			profbpf_untag(key);
			values[chosen] = 0;
		} else if (values[chosen] || count < PROFBPF_MAX_LABELS) {
			assert_true(profbpf_tag(key, value));
			values[chosen] = step;
		} else {
			assert_false(profbpf_tag(key, value));
		}
	}
	profbpf_apply(NULL);
}

/* The header cuts a text, and the profiler cuts what it reads. The two must agree. */
static void text_is_cut_between_characters(void **state)
{
	static const char *const characters[] = {"a", "é", "€", "😀"};
	u64 seed = 2;

	for (int round = 0; round < 2000; round++) {
		auto_buffer struct buffer text = {0}, valid = {0};

		while (text.size <= PROFBPF_MAX_VALUE)
			buffer_text(&text, characters[random_below(&seed, ARRAY_SIZE(characters))]);
		text_append_valid(&valid, buffer_string(&text), text.size, PROFBPF_MAX_VALUE);
		assert_int_equal(text_whole_characters(bytes_of(text.data, PROFBPF_MAX_VALUE)),
				 valid.size);
		buffer_text(&valid, "…");

		const char *long_text = buffer_string(&text);

		profbpf_tag(long_text, long_text);
		{
			PROFBPF_TAG_SCOPE(long_text, "inner");
		}
		assert_string_equal(profbpf_lookup(long_text), buffer_string(&valid));
		profbpf_untag(long_text);
		assert_null(profbpf_lookup(long_text));
	}
}

static struct bytes text_of(const char *text)
{
	return bytes_of(text, strlen(text));
}

static const char *value_in(const struct catalog *catalog, u32 set, const char *key)
{
	size_t count;
	const struct label_pair *pairs = catalog_labels(catalog, set, &count);

	for (size_t i = 0; i < count; i++)
		if (!strcmp(catalog_string(catalog, pairs[i].key), key))
			return catalog_string(catalog, pairs[i].value);
	return "";
}

static void add_many(u64 requests, u64 users, u64 paths, size_t most_sets)
{
	struct catalog catalog;
	struct label_limits limits = {&catalog};
	char request[24], user[24], path[24];
	u64 seed = 3;

	catalog_init(&catalog);
	for (u64 i = 0; i < 1000000; i++) {
		sprintf(request, "%" PRIu64, i % requests);
		sprintf(user, "%" PRIu64, random_below(&seed, users));
		sprintf(path, "%" PRIu64, random_below(&seed, paths));

		const struct label_text labels[] = {{text_of("request"), text_of(request)},
						    {text_of("user"), text_of(user)},
						    {text_of("path"), text_of(path)}};
		u32 set = label_limits_add(&limits, labels, ARRAY_SIZE(labels));
		const char *kept = value_in(&catalog, set, "request");

		assert_string_equal(value_in(&catalog, set, "user"), user);
		assert_string_equal(value_in(&catalog, set, "path"), path);
		assert_true(!strcmp(kept, request) || !strcmp(kept, OVERFLOW_LABEL));
	}
	assert_in_range(catalog.label_sets.entries.count, 1, most_sets);
	assert_in_range(catalog.strings.entries.count, 1, MAX_KEY_VALUES + 100);
	assert_int_equal(limits.notes.count, 1);
	assert_non_null(strstr(catalog_string(&catalog, limits.notes.items[0]), "request"));
	label_limits_deinit(&limits);
	catalog_deinit(&catalog);
}

static void a_million_values_fold_only_their_own_key(void **state)
{
	add_many(UINT64_MAX, 50, 10, MAX_KEY_VALUES + 501);
}

static void too_many_combinations_fold_the_richest_key(void **state)
{
	add_many(3000, 50, 10, USUAL_LABEL_SETS + 502);
}

static void any_keys_and_values_take_bounded_memory(void **state)
{
	struct catalog catalog;
	struct label_limits limits = {&catalog};
	u64 seed = 4;

	catalog_init(&catalog);
	for (int i = 0; i < 200000; i++) {
		char keys[4][8], values[4][256];
		struct label_text labels[4];

		for (size_t j = 0; j < ARRAY_SIZE(labels); j++) {
			sprintf(keys[j], "%u", (u32)random_below(&seed, 1000));
			sprintf(values[j], "%0250" PRIu64, random_next(&seed));
			labels[j] = (struct label_text){text_of(keys[j]), text_of(values[j])};
		}
		label_limits_add(&limits, labels, ARRAY_SIZE(labels));
	}
	assert_in_range(catalog.label_sets.entries.count, 1, MAX_LABEL_SETS + 2);
	assert_in_range(limits.text_size, 1, 2 * MAX_LABEL_TEXT);
	label_limits_deinit(&limits);
	catalog_deinit(&catalog);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_header_acts_as_a_map),
		cmocka_unit_test(text_is_cut_between_characters),
		cmocka_unit_test(a_million_values_fold_only_their_own_key),
		cmocka_unit_test(too_many_combinations_fold_the_richest_key),
		cmocka_unit_test(any_keys_and_values_take_bounded_memory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
