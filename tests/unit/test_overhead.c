#include "unit.h"

#include "collect/overhead.h"

#define WINDOW (100 * NS_PER_MS)
#define PAUSE NS_PER_SECOND

/* Shares of a core. */
struct target {
	double probes, work_beside_them, work_without_them;
};

static struct overhead after_a_window_and_a_pause(struct target target, double *weight)
{
	struct spending now = {0};
	struct overhead overhead;

	overhead_init(&overhead, 0.01, now);
	now.time += WINDOW;
	now.cost_ns += (u64)(target.probes * WINDOW);
	now.cpu_ns += (u64)((target.probes + target.work_beside_them) * WINDOW);
	overhead_report(&overhead, now, true);
	now.time += PAUSE;
	now.cpu_ns += (u64)(target.work_without_them * PAUSE);
	*weight = overhead_report(&overhead, now, true).weight;
	return overhead;
}

static void a_loop_that_is_mostly_probes_is_warned_of_on_any_part_of_a_core(void **state)
{
	double weight;

	for (int percent = 2; percent <= 400; percent++) {
		double cores = percent / 100.0;
		struct target loop = {0.99 * cores, 0.01 * cores, cores};

		assert_true(after_a_window_and_a_pause(loop, &weight).may_fall_short);
	}
}

static void a_loop_that_is_mostly_work_is_scaled_by_its_work(void **state)
{
	struct target loop = {0.05, 0.2, 0.25};
	double weight;

	assert_false(after_a_window_and_a_pause(loop, &weight).may_fall_short);
	assert_float_equal(weight, 12.5, 0.001);
}

static void a_server_with_time_to_spare_is_scaled_by_the_clock(void **state)
{
	struct target server = {0.18, 0.02, 0.02};
	double weight;

	assert_false(after_a_window_and_a_pause(server, &weight).may_fall_short);
	assert_float_equal(weight, 10, 0.001);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_loop_that_is_mostly_probes_is_warned_of_on_any_part_of_a_core),
		cmocka_unit_test(a_loop_that_is_mostly_work_is_scaled_by_its_work),
		cmocka_unit_test(a_server_with_time_to_spare_is_scaled_by_the_clock),
	};

	return cmocka_run_group_tests_name("overhead", tests, NULL, NULL);
}
