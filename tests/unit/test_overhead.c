/* The rule of --max-overhead, against simulated targets. */
#include <math.h>

#include "unit.h"

#include "collect/overhead/overhead.h"
#include "collect/overhead/thread_delays.h"

#define STEP (5 * NS_PER_MS)
#define STEPS_IN_SECOND (NS_PER_SECOND / STEP)
#define SECONDS 30

struct outcome {
	double first_second, worst_second, mean; /* shares that were lost */
	size_t windows;
};

/* While they are in, probes take `share` of the time from `onset` on. */
static struct outcome simulate(double limit, double share, u64 onset)
{
	static double lost_until[SECONDS * STEPS_IN_SECOND + 1];
	struct outcome outcome = {0};
	struct overhead overhead;
	u64 lost = 0;

	overhead_init(&overhead, limit, false, 0);
	for (size_t i = 1; i < ARRAY_SIZE(lost_until); i++) {
		u64 now = i * STEP,
		    more = overhead.is_off || now <= onset ? 0 : (u64)(share * STEP);

		lost += more;
		lost_until[i] = lost_until[i - 1] + (double)more / NS_PER_SECOND;
		if (i >= STEPS_IN_SECOND)
			outcome.worst_second =
				fmax(outcome.worst_second,
				     lost_until[i] - lost_until[i - STEPS_IN_SECOND]);
		if (overhead.is_off && overhead_allows_window(&overhead, now, lost)) {
			overhead_begin_window(&overhead, now);
		} else if (overhead.is_off && overhead_allows_brief_window(&overhead)) {
			overhead_begin_brief_window(&overhead, now, lost);
		} else if (!overhead.is_off && overhead_is_exceeded(&overhead, now, lost)) {
			overhead_end_window(&overhead, now, lost);
			outcome.windows++;
		} else if (overhead.is_off || !overhead_renew(&overhead, now, lost)) {
			continue;
		}
		lost = 0;
	}
	outcome.first_second =
		lost_until[onset / STEP + STEPS_IN_SECOND] - lost_until[onset / STEP];
	outcome.mean = lost_until[ARRAY_SIZE(lost_until) - 1] / SECONDS;
	return outcome;
}

static void the_limit_holds_from_the_first_second_whenever_the_load_begins(void **state)
{
	for (int percent = 1; percent <= 100; percent++) {
		assert_true(simulate(0.25, percent / 100.0, 0).worst_second <= 0.25);
		for (u64 onset = 0; onset < NS_PER_SECOND; onset += 35 * NS_PER_MS)
			assert_true(simulate(0.25, percent / 100.0, onset).first_second <= 0.25);
	}
}

static void any_limit_holds_on_average_and_is_not_wasted(void **state)
{
	static const double limits[] = {0.001, 0.02, 0.05, 0.25, 0.5, 0.9};

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		double mean = simulate(limits[i], 0.99, 0).mean;

		assert_true(mean <= limits[i] && mean >= limits[i] * 0.3);
	}
}

static void what_is_affordable_is_never_interrupted(void **state)
{
	assert_int_equal(simulate(0.25, 0.14, 0).windows, 0);
	assert_int_equal(simulate(1, 1, 0).windows, 0);
	assert_int_equal(simulate(0, 1, 0).windows, 0);
}

static void shedding_ends_within_a_few_steps(void **state)
{
	struct overhead overhead;

	overhead_init(&overhead, 0.25, true, 0);
	for (int slowdown = 2; slowdown <= 3000; slowdown++) {
		double cost = slowdown - 1; /* beside a work of 1 */
		int steps = 0;

		for (; cost / (cost + 1) > overhead.aim; steps++)
			cost *= overhead_affordable_part(&overhead, cost / (cost + 1));
		assert_in_range(steps, 1, 5);
		assert_true(cost > overhead.aim / 2);
	}
}

/* Probes take a tenth of what the thread runs. */
static void run_preempted(struct thread_cost *thread, u64 ran_ms, u64 queued_ms)
{
	thread->cost_ns += ran_ms * NS_PER_MS / 10;
	thread->ran_ns += ran_ms * NS_PER_MS;
	thread->queued_ns += queued_ms * NS_PER_MS;
	thread->preemptions++;
}

static void a_wait_for_a_cpu_adds_only_to_the_hits_of_its_time(void **state)
{
	static struct thread_cost threads[THREAD_COST_SLOTS] = {{.tid = 1}};
	static struct thread_delays delays = {threads};

	run_preempted(threads, 500, 0);
	assert_float_equal(thread_delays_worst(&delays) / NS_PER_MS, 50, 1e-3);
	run_preempted(threads, 10, 30);
	assert_float_equal(thread_delays_worst(&delays) / NS_PER_MS, 50 + 4, 1e-3);
	run_preempted(threads, 100, 0);
	assert_float_equal(thread_delays_worst(&delays) / NS_PER_MS, 50 + 4 + 10, 1e-3);

	thread_delays_begin_period(&delays);
	run_preempted(threads, 100, 100);
	assert_float_equal(thread_delays_worst(&delays) / NS_PER_MS, 20, 1e-3);
}

static void a_few_hits_of_a_starved_target_cost_no_function(void **state)
{
	struct overhead overhead;

	overhead_init(&overhead, 0.25, true, 0);
	assert_false(overhead_has_seen_enough(&overhead, 2 * NS_PER_MS));
	overhead_note_detaching(&overhead, 0);
	assert_false(overhead_has_seen_enough(&overhead, 100 * NS_PER_US));
	assert_true(overhead_has_seen_enough(&overhead, 2 * NS_PER_MS));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_limit_holds_from_the_first_second_whenever_the_load_begins),
		cmocka_unit_test(any_limit_holds_on_average_and_is_not_wasted),
		cmocka_unit_test(what_is_affordable_is_never_interrupted),
		cmocka_unit_test(shedding_ends_within_a_few_steps),
		cmocka_unit_test(a_few_hits_of_a_starved_target_cost_no_function),
		cmocka_unit_test(a_wait_for_a_cpu_adds_only_to_the_hits_of_its_time),
	};

	return cmocka_run_group_tests_name("overhead", tests, NULL, NULL);
}
