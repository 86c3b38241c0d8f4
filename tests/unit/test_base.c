#include "base/interner.h"
#include "base/text.h"
#include "base/units.h"
#include "unit.h"

static void a_map_of_objects_creates_each_once(void **state)
{
	struct map map = {0};
	u64 sum = 0;

	for (u64 i = 0; i < 1000; i++)
		*map_get_or_new(&map, i % 100, u64) += 1;
	map_for_each_pointer(const u64, count, &map) {
		assert_int_equal(*count, 10);
		sum += *count;
	}
	assert_int_equal(sum, 1000);
	map_destroy(&map, free);
	assert_int_equal(map.count, 0);
}

static void map_agrees_with_an_array(void **state)
{
	enum { KEYS = 500 };
	u64 expected[KEYS] = {0}, seed = 1;
	struct map map = {0};

	for (int i = 0; i < 100000; i++) {
		u64 index = random_below(&seed, KEYS), key = index << (index % 3 * 16);

		expected[index] = random_below(&seed, 3) ? random_next(&seed) | 1 : 0;
		if (expected[index])
			map_put(&map, key, expected[index]);
		else
			map_remove(&map, key);
		index = random_below(&seed, KEYS);
		assert_int_equal(map_get(&map, index << (index % 3 * 16)), expected[index]);
	}

	size_t visited = 0, present = 0;

	map_for_each(slot, &map)
		visited++;
	for (size_t i = 0; i < KEYS; i++)
		present += expected[i] != 0;
	assert_int_equal(visited, present);
	assert_int_equal(map.count, present);
	map_deinit(&map);
}

static void interned_copies_stay_put(void **state)
{
	struct interner interner = {0};
	const char *first = interner_data(&interner, interner_add(&interner, "first", 5));

	for (u32 i = 0; i < 100000; i++)
		assert_int_equal(interner_add(&interner, &i, sizeof(i)), i + 1);
	assert_int_equal(interner_add(&interner, "first!", 5), 0);
	assert_string_equal(first, "first");
	interner_deinit(&interner);
}

static void varints_come_back(void **state)
{
	auto_buffer struct buffer out = {0};
	u64 seed = 2;

	for (int i = 0; i < 10000; i++) {
		u64 value = random_next(&seed) >> i % 64;

		out.size = 0;
		buffer_varint(&out, value);
		buffer_zigzag(&out, (i64)-value);

		struct bytes in = buffer_bytes(&out);

		assert_int_equal(bytes_varint(&in), value);
		assert_int_equal(bytes_zigzag(&in), -value);
		assert_false(in.failed || in.size);
	}
}

static void reads_past_the_end_fail_for_good(void **state)
{
	struct bytes in = bytes_of("\x7f\x80\x7f\x01\x02\x83", 6);

	assert_int_equal(bytes_sleb(&in), -1);
	assert_int_equal(bytes_sleb(&in), -128);
	assert_true(bytes_slice(in, 1, UINT64_MAX).failed);
	assert_string_equal(bytes_string_at(in, 0), "");
	assert_false(in.failed);
	assert_int_equal(bytes_u32(&in), 0);
	assert_int_equal(bytes_u8(&in), 0);
	assert_true(in.failed);
}

static void assert_made_valid(const char *text, size_t limit, const char *expected)
{
	auto_buffer struct buffer out = {0};

	text_append_valid(&out, text, strlen(text), limit);
	assert_string_equal(buffer_string(&out), expected);
}

static void invalid_utf8_is_replaced(void **state)
{
	assert_made_valid("größe 😀", 100, "größe 😀");
	assert_made_valid("a\xff!", 100, "a\uFFFD!");
	assert_made_valid("\xc0\xaf", 100, "\uFFFD\uFFFD");	      /* too long a form */
	assert_made_valid("\xed\xa0\x80", 100, "\uFFFD\uFFFD\uFFFD"); /* a surrogate */
	assert_made_valid("\xe2\x82", 100, "\uFFFD\uFFFD");
	assert_made_valid("aöb", 2, "a");
}

static void control_characters_are_shown(void **state)
{
	auto_buffer struct buffer out = {0};
	char name[] = "äbcdefghijklmnö";

	text_append_printable(&out, "ö\033[2J\n\xc2\x9b\x9b\xe2\x80\xa8");
	assert_string_equal(buffer_string(&out), "ö\\x1b[2J\\x0a\\u009b\\x9b\\u2028");
	text_shorten(name, 8);
	assert_string_equal(name, "äbc..mnö");
}

static void assert_shortened(const char *text, size_t length, const char *expected)
{
	auto_free char *copy = xstrdup(text);

	text_shorten(copy, length);
	assert_string_equal(copy, expected);
}

static void directories_go_before_names_do(void **state)
{
	const char *name = "example.org/shop/v2/cart.(*Cart).Add";

	assert_shortened(name, strlen(name), name);
	assert_shortened(name, 25, "../v2/cart.(*Cart).Add");
	assert_shortened(name, 19, "../cart.(*Cart).Add");
	assert_shortened("operator/(Number, Number)", 25, "operator/(Number, Number)");
	assert_shortened("divide<a/b, c/d>", 10, "divi..c/d>");
}

static void durations_are_read_as_typed(void **state)
{
	static const char *const wrong[] = {"",	     "s",   "-1", "1e3",     "1,5s",
					    "1.2.3", "nan", "5x", "9999999d"};
	u64 ns;

	assert_true(parse_duration("10", &ns) && ns == 10 * NS_PER_SECOND);
	assert_true(parse_duration("1.5s", &ns) && ns == 1500 * NS_PER_MS);
	assert_true(parse_duration("500 MS", &ns) && ns == 500 * NS_PER_MS);
	assert_true(parse_duration("2m", &ns) && ns == 120 * NS_PER_SECOND);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_false(parse_duration(wrong[i], &ns));
}

static void figures_never_round_to_all_or_nothing(void **state)
{
	assert_string_equal(format_share(99999, 100000).text, "99.9%");
	assert_string_equal(format_share(1, 100000).text, "<0.1%");
	assert_string_equal(format_share(5, 5).text, "100.0%");
	assert_string_equal(format_duration(999999999).text, "1.00 s");
	assert_string_equal(format_duration(12345678).text, "12.3 ms");
	assert_string_equal(format_count(1234567).text, "1,234,567");
	assert_string_equal(format_utc(1700000000123456789).text, "2023-11-14T22:13:20.123Z");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_map_of_objects_creates_each_once),
		cmocka_unit_test(map_agrees_with_an_array),
		cmocka_unit_test(interned_copies_stay_put),
		cmocka_unit_test(varints_come_back),
		cmocka_unit_test(reads_past_the_end_fail_for_good),
		cmocka_unit_test(invalid_utf8_is_replaced),
		cmocka_unit_test(control_characters_are_shown),
		cmocka_unit_test(directories_go_before_names_do),
		cmocka_unit_test(durations_are_read_as_typed),
		cmocka_unit_test(figures_never_round_to_all_or_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
