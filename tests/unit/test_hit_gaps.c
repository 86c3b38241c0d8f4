/* What the times between hits tell of the cost of hits and of samples. */
#include "unit.h"

#include "collect/overhead/span_cost.h"

#define TRIED_NS 1000
#define INTERRUPT_NS 20000
#define GAPS 1000 /* of each class, without those that are sampled */
#define NS_FOR_SAMPLE 100000

/* Adds gaps of a hit, its extra and some work, which samples find in just their shares. */
static void add_class(struct probe_tally *span, size_t index, u64 hit_ns, u64 extra_ns, u64 work_ns)
{
	u64 length = hit_ns + extra_ns + work_ns, samples = GAPS * length / NS_FOR_SAMPLE;

	span->gaps[index] = (struct hit_gaps){
		.plain_ns = GAPS * length,
		.plain_squares = GAPS * length * length,
		.plain_cost_ns = (u64)GAPS * TRIED_NS,
		.plain_extra_ns = GAPS * extra_ns,
		.sampled_ns = samples * (length + INTERRUPT_NS),
		.sampled = samples,
		.sampled_in_probes = GAPS * (hit_ns + extra_ns) / NS_FOR_SAMPLE,
	};
	span->cost_ns += (u64)GAPS * TRIED_NS;
}

static void a_brief_gap_tells_that_hits_have_become_dearer(void **state)
{
	struct probe_tally span = {0};

	add_class(&span, 0, 1500, 500, 5000);
	add_class(&span, 1, 1500, 0, 0);
	assert_float_equal(gaps_cost_of_hits(&span).ns, GAPS * 3500, 1);
	assert_true(gaps_cost_of_hits(&span).error < 0.1);
	assert_float_equal(gaps_interrupt_cost(&span), INTERRUPT_NS, 1);
	assert_float_equal(gaps_time(&span), GAPS * 8500, 1);
	/* A fifth of the hits came before the timer started. */
	span.cost_ns += span.cost_ns / 4;
	assert_float_equal(gaps_time(&span), GAPS * 8500 * 1.25, 1);
}

static void long_gaps_leave_it_to_calibration(void **state)
{
	struct probe_tally span = {0};

	assert_float_equal(gaps_time(&span), 0, 0);
	add_class(&span, 0, 1500, 0, 50000);
	assert_float_equal(gaps_cost_of_hits(&span).ns, GAPS * TRIED_NS, 1);
	assert_float_equal(gaps_interrupt_cost(&span), 0, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_brief_gap_tells_that_hits_have_become_dearer),
		cmocka_unit_test(long_gaps_leave_it_to_calibration),
	};

	return cmocka_run_group_tests_name("hit gaps", tests, NULL, NULL);
}
