#include <math.h>

#include "analysis/build_names.h"
#include "analysis/diff.h"
#include "unit.h"

struct pair {
	struct results sides[SIDE_COUNT];
	struct diff diff;
};

struct place {
	const char *function, *module, *build_id;
};

static void pair_init(struct pair *pair, u32 before_hz, u32 after_hz)
{
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		results_init(&pair->sides[side]);
		pair->sides[side].run = (struct run){.start_time = NS_PER_SECOND,
						     .end_time = 11 * NS_PER_SECOND,
						     .frequency_hz = side ? after_hz : before_hz};
	}
}

static void pair_deinit(struct pair *pair)
{
	diff_deinit(&pair->diff);
	results_deinit(&pair->sides[BEFORE]);
	results_deinit(&pair->sides[AFTER]);
}

static void add(struct pair *pair, enum side side, struct place place, u64 samples)
{
	struct results *results = &pair->sides[side];
	struct catalog *catalog = &results->catalog;
	struct module module = {.name = catalog_add_string(catalog, place.module),
				.build_id = catalog_add_string(catalog, place.build_id)};
	struct frame frame = {.name = catalog_add_string(catalog, place.function),
			      .module = catalog_add_module(catalog, module)};
	struct profile_entry entry = {
		.stack = catalog_add_stack(catalog, 0, catalog_add_frame(catalog, frame)),
		.weight = {samples, samples * (NS_PER_SECOND / results->run.frequency_hz)}};

	if (samples)
		profile_add(&results->samples, entry);
}

static bool fails(struct pair *pair, enum normalization normalization, double threshold)
{
	const struct diff_input inputs[] = {{"a", &pair->sides[BEFORE]},
					    {"b", &pair->sides[AFTER]}};

	assert_true(diff_init(&pair->diff, inputs,
			      (struct diff_options){normalization, true, threshold}, NULL));
	return pair->diff.outcome == OUTCOME_FAILED;
}

static enum verdict verdict_of(const struct pair *pair, const char *name, const char *module)
{
	vec_for_each(function, &pair->diff.functions)
		if (!strcmp(function->name, name) && !strcmp(function->module, module))
			return function->self.verdict;
	fail_msg("no %s in %s", name, module);
	return VERDICT_NOISE;
}

static void check_stems(void (*append)(struct buffer *, const char *), const char *cases[][2])
{
	for (size_t i = 0; cases[i][0]; i++) {
		auto_buffer struct buffer stem = {0};

		append(&stem, cases[i][0]);
		assert_string_equal(buffer_string(&stem), cases[i][1] ?: cases[i][0]);
	}
}

static void names_lose_only_what_a_build_adds(void **state)
{
	check_stems(append_module_stem,
		    (const char *[][2]){{"app-v2", "app"},
					{"libfoo.so.1.2", "libfoo.so"},
					{"libc-2.31.so", "libc.so"},
					{"libstd-ac3f09e1d2b4c5a6.so", "libstd.so"},
					{"redis-server"},
					{"7z"},
					{"a-v."},
					{""},
					{NULL}});
	check_stems(append_function_stem,
		    (const char *[][2]){{"parse.isra.0", "parse"},
					{"parse.constprop.3.cold", "parse"},
					{"parse.cold.part.1", "parse"},
					{"parse.llvm.8812", "parse"},
					{"inner.1742", "inner"},
					{"f(int) [clone .cold]", "f(int)"},
					{"app::run::h0123456789abcdef", "app::run"},
					{"std[e28293b1aa0f68bd]::rt::start", "std::rt::start"},
					{"main.run.func1.2"},
					{"mime.part.Read"},
					{"hash::handle"},
					{"operator[]"},
					{"trailing."},
					{NULL}});
	assert_string_equal(offset_in_name("libstdc++.so.6+0x1f20"), "+0x1f20");
	assert_non_null(offset_in_name("0x7f001234"));
	assert_null(offset_in_name("operator+"));
}

static void rebuilt_modules_match(void **state)
{
	struct pair pair;

	pair_init(&pair, 500, 500);
	add(&pair, BEFORE, (struct place){"run.isra.0", "old", "01"}, 1000);
	add(&pair, AFTER, (struct place){"run.part.1", "new", "02"}, 1000);
	add(&pair, BEFORE, (struct place){"init", "libfoo.so.1.2", "03"}, 500);
	add(&pair, AFTER, (struct place){"init", "libfoo.so.1.3", "04"}, 1000);
	add(&pair, BEFORE, (struct place){"init", "libbar.so", "05"}, 1000);
	add(&pair, AFTER, (struct place){"init", "libbar.so", "05"}, 500);
	assert_true(fails(&pair, NORMALIZE_NONE, 0.1));
	assert_int_equal(pair.diff.functions.count, 3);
	assert_int_equal(verdict_of(&pair, "run", "new"), VERDICT_NOISE);
	assert_int_equal(verdict_of(&pair, "init", "libfoo.so.1.3"), VERDICT_WORSE);
	assert_int_equal(verdict_of(&pair, "init", "libbar.so"), VERDICT_BETTER);
	pair_deinit(&pair);
}

static void offsets_match_only_within_a_build(void **state)
{
	struct pair pair;

	pair_init(&pair, 500, 500);
	add(&pair, BEFORE, (struct place){"app+0x10", "app", "01"}, 1000);
	add(&pair, BEFORE, (struct place){"app+0x20", "app", "01"}, 10);
	add(&pair, AFTER, (struct place){"app+0x20", "app", "02"}, 1000);
	add(&pair, BEFORE, (struct place){"liba.so+0x10", "liba.so", "03"}, 100);
	add(&pair, AFTER, (struct place){"liba.so+0x10", "liba.so", "03"}, 300);
	add(&pair, BEFORE, (struct place){"libb.so+0x10", "libb.so", "04"}, 1000);
	add(&pair, AFTER, (struct place){"now_named", "libb.so", "05"}, 1000);
	assert_false(fails(&pair, NORMALIZE_NONE, 0.1));
	assert_int_equal(verdict_of(&pair, UNMATCHED_NAME, "app"), VERDICT_UNMATCHED);
	assert_int_equal(verdict_of(&pair, "liba.so+0x10", "liba.so"), VERDICT_WORSE);
	assert_int_equal(verdict_of(&pair, "now_named", "libb.so"), VERDICT_UNMATCHED);
	pair_deinit(&pair);
}

static void the_chance_is_never_below_the_binomial_tail(void **state)
{
	const double all_odds[] = {0.02, 0.3, 0.5, 0.9};

	for (size_t i = 0; i < ARRAY_SIZE(all_odds); i++) {
		for (int all = 1; all < 400; all += 7) {
			double odds = all_odds[i], tail = 0;

			for (int seen = all; seen >= 0; seen--) {
				struct estimate larger = {seen / odds, 1 / odds};
				struct estimate smaller = {(all - seen) / (1 - odds),
							   1 / (1 - odds)};

				tail += exp(lgamma(all + 1) - lgamma(seen + 1) -
					    lgamma(all - seen + 1) + seen * log(odds) +
					    (all - seen) * log(1 - odds));
				assert_true(chance_of_excess(larger, smaller) >= tail * (1 - 1e-6));
			}
		}
	}
}

static u64 random_poisson(u64 *seed, double mean)
{
	u64 count = 0;

	while ((mean += log((double)(random_next(seed) >> 11 | 1) * 0x1p-53)) > 0)
		count++;
	return count;
}

/*
 * Of so many pairs of runs with 100 functions, in which the third takes `slowdown` times as long.
 */
static int count_failures(int trials, u32 after_hz, enum normalization normalization,
			  double slowdown)
{
	u64 seed = after_hz + normalization;
	int failures = 0;

	while (trials--) {
		struct pair pair;

		pair_init(&pair, 499, after_hz);
		for (enum side side = 0; side < SIDE_COUNT; side++) {
			for (int rank = 1; rank <= 100; rank++) {
				double seconds =
					(side == AFTER && rank == 3 ? slowdown : 1) * 2 / rank;
				char name[16];

				sprintf(name, "f%d", rank);
				add(&pair, side, (struct place){name, "app"},
				    random_poisson(&seed,
						   seconds * pair.sides[side].run.frequency_hz));
			}
		}
		failures += fails(&pair, normalization, 0);
		pair_deinit(&pair);
	}
	return failures;
}

/* With a threshold of 0, only the test for noise stands between a run and its failure. */
static void noise_rarely_fails_and_a_slowdown_does(void **state)
{
	enum { TRIALS = 400 };
	int alarms = count_failures(TRIALS, 499, NORMALIZE_NONE, 1) +
		     count_failures(TRIALS, 19, NORMALIZE_TIME, 1) +
		     count_failures(TRIALS, 999, NORMALIZE_SHARE, 1);

	print_message("%d false alarms in %d comparisons\n", alarms, 3 * TRIALS);
	assert_in_range(alarms, 0, 3 * TRIALS * FALSE_ALARM_RATE);
	assert_int_equal(count_failures(50, 499, NORMALIZE_NONE, 2), 50);
	assert_in_range(count_failures(50, 199, NORMALIZE_SHARE, 2), 45, 50);
}

static void time_scales_by_duration(void **state)
{
	struct pair pair;

	pair_init(&pair, 500, 100);
	pair.sides[AFTER].run.end_time += 10 * NS_PER_SECOND;
	add(&pair, BEFORE, (struct place){"run", "app"}, 5000);
	add(&pair, AFTER, (struct place){"run", "app"}, 2000);
	assert_false(fails(&pair, NORMALIZE_DEFAULT, 0));
	assert_true(pair.diff.total.after == 10e9);
	diff_deinit(&pair.diff);

	pair.sides[BEFORE].run.is_command = pair.sides[AFTER].run.is_command = true;
	assert_true(fails(&pair, NORMALIZE_DEFAULT, 0.99));
	pair_deinit(&pair);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_lose_only_what_a_build_adds),
		cmocka_unit_test(rebuilt_modules_match),
		cmocka_unit_test(offsets_match_only_within_a_build),
		cmocka_unit_test(the_chance_is_never_below_the_binomial_tail),
		cmocka_unit_test(noise_rarely_fails_and_a_slowdown_does),
		cmocka_unit_test(time_scales_by_duration),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
