#include <string.h>
#include <time.h>

#include "model/pattern.h"
#include "model/run.h"
#include "pipeline/moment.h"
#include "unit.h"

#define SECONDS(count) ((count)*NS_PER_SECOND)
#define NOW SECONDS(1700000000) /* 2023-11-14 22:13:20 UTC, and 23:13:20 in the tests' zone */

static void assert_moment(const char *text, u64 expected)
{
	struct moment moment;

	assert_true(parse_moment(text, NOW, &moment));
	assert_int_equal(moment_time(moment, SECONDS(1000), 0), expected);
}

static void times_are_read_in_every_form(void **state)
{
	setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
	tzset();
	assert_moment("5s", SECONDS(1005));
	assert_moment("90", SECONDS(1090));
	assert_moment("-15m", NOW - SECONDS(900));
	assert_moment("23:13", NOW - SECONDS(20));
	assert_moment("23:13:20", NOW);
	assert_moment("23:14", NOW + SECONDS(40) - SECONDS(86400));
	assert_moment("3:13:20", NOW - SECONDS(20 * 3600));
	assert_moment("2023-11-14T22:13:20Z", NOW);
	assert_moment("2023-11-14T22:13:20.125Z", NOW + 125 * NS_PER_MS);
	assert_moment("2023-11-14 23:13:20", NOW);
	assert_moment("2023-11-15T03:43:20+05:30", NOW);
	assert_moment("2023-11-14T14:13:20-0800", NOW);
	assert_moment("2023-11-14", NOW - SECONDS(23 * 3600 + 13 * 60 + 20));
	assert_moment("2023-07-01T02:00", SECONDS(1688169600)); /* in summer time */
}

static void what_is_no_time_is_refused(void **state)
{
	static const char *const texts[] = {
		"",
		"-",
		"soon",
		"24:00",
		"12:60",
		"12:3",
		"12:30pm",
		"2023-02-30",
		"2023-13-01",
		"2023-00-10",
		"1969-12-30",
		"9999-01-01",
		"2023-11-14T",
		"2023-11-14T10:00+1",
		"01/02/2023",
		"--5s",
	};
	struct moment moment;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		if (parse_moment(texts[i], NOW, &moment))
			fail_msg("'%s' was taken for a time", texts[i]);
}

static void random_text(u64 *seed, const char *alphabet, char text[static 8])
{
	size_t length = random_below(seed, 8);

	text[length] = '\0';
	while (length--)
		text[length] = alphabet[random_below(seed, 4)];
}

static void only_stars_and_question_marks_are_special(void **state)
{
	char text[8];
	u64 seed = 1;

	for (int i = 0; i < 50000; i++) {
		random_text(&seed, "a[]\\", text);
		assert_true(pattern_matches(text, text));
		assert_int_equal(pattern_matches(text, "a"), !strcmp(text, "a"));
	}
	assert_true(pattern_matches("gr?n", "gr\xc3\xbcn"));
	assert_false(pattern_matches("gr??n", "gr\xc3\xbcn"));
	assert_false(pattern_matches("*???", "\xe6\x97\xa5"));
	assert_true(pattern_matches("gr?n*", "gr\xfcn.so"));
	assert_true(pattern_matches("operator\\*", "operator*"));
	assert_false(pattern_matches("operator\\*", "operator*="));
	assert_false(pattern_matches("empty\\?", "empty!"));
	assert_false(pattern_matches(
		"*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*b",
		"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"));
}

static bool matches_function(const char *pattern, const char *module, const char *name)
{
	return patterns_match_function(&(pattern_list){&pattern, 1}, module, name);
}

static void a_lone_colon_names_the_module(void **state)
{
	assert_true(matches_function("libc*:mem*", "libc.so.6", "memcpy"));
	assert_false(matches_function("libc*:mem*", "server", "memcpy"));
	assert_true(matches_function("std::sort*", "server", "std::sort<int>"));
	assert_true(matches_function("server:std::*", "server", "std::sort<int>"));
}

static void a_merged_duration_leaves_out_the_gaps(void **state)
{
	const struct run runs[] = {
		{.start_time = 150, .end_time = 300, .frequency_hz = 99, .truncated = true},
		{.start_time = 100, .end_time = 200, .frequency_hz = 99},
		{.start_time = 500, .end_time = 600, .frequency_hz = 499},
	};
	struct run all = runs_merged(runs, 3, 0, UINT64_MAX), part = runs_merged(runs, 3, 250, 520);

	assert_int_equal(all.start_time, 100);
	assert_int_equal(run_duration(&all), 300);
	assert_int_equal(all.frequency_hz, 0);
	assert_true(all.truncated);
	assert_int_equal(part.start_time, 250);
	assert_int_equal(run_duration(&part), 70);
	assert_false(runs_merged(runs, 3, 0, 250).truncated);

	/* Saved as one file, it no longer says where the gap was. */
	assert_false(runs_merged(&all, 1, 0, UINT64_MAX).lacks_duration);
	assert_true(runs_merged(&all, 1, 250, 520).lacks_duration);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(times_are_read_in_every_form),
		cmocka_unit_test(what_is_no_time_is_refused),
		cmocka_unit_test(only_stars_and_question_marks_are_special),
		cmocka_unit_test(a_lone_colon_names_the_module),
		cmocka_unit_test(a_merged_duration_leaves_out_the_gaps),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
