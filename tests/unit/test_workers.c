/* The estimates for several threads at once, against a simulated scheduler. */
#include <math.h>

#include "unit.h"

#include "collect/overhead/window_scaling.h"

#define SEEDS 20
#define PERIODS 8
#define CPUS 2
#define MAX_LOOPS 8
#define HIT_NS 1000.0
#define SLICE (4 * NS_PER_MS)
#define WINDOW_NS (40 * NS_PER_MS)
#define PAUSE_NS (200 * NS_PER_MS)
#define WINDOW_PERIOD (100 * NS_PER_US)
#define PAUSE_PERIOD NS_PER_MS
#define WORK_PC 0x401000
#define PROBE_PC 0x402000

/* A step is some work and one hit. A loop without work is absent. */
struct loop {
	double work_ns;
	bool counts_steps;
	double steps, sampled_steps;
};

struct program {
	struct loop loops[MAX_LOOPS];
	bool has_goroutines; /* so the loops take turns on one thread */
};

struct simulation {
	struct program program;
	struct window_scaling scaling;
	u64 seed, now;
	u32 count;
};

static void run_to_sample(struct simulation *simulation, u32 index, bool has_probes,
			  struct cost_record *span)
{
	struct loop *loop = &simulation->program.loops[index];
	u64 period = has_probes ? WINDOW_PERIOD : PAUSE_PERIOD;
	double step_ns = loop->work_ns + has_probes * HIT_NS;
	bool is_in_probe = (double)random_below(&simulation->seed, (u64)step_ns) >= loop->work_ns;
	u32 tid = simulation->program.has_goroutines ? 1 : 1 + index;

	loop->steps += (double)period / step_ns;

	u16 hits = has_probes ? (u16)(floor(loop->steps) - floor(loop->sampled_steps)) : 0;
	struct progress_snapshot snapshot = {
		{is_in_probe ? PROBE_PC : WORK_PC + 4 * random_below(&simulation->seed, 8), 1, tid,
		 is_in_probe ? IN_PROBE : IN_OWN_CODE, hits},
		simulation->now,
		.sp = index,
		.is_user_task = simulation->program.has_goroutines,
		.words = {loop->counts_steps ? (u64)loop->steps : 0}};

	loop->sampled_steps = loop->steps;
	span->hits += hits;
	span->cost_ns += is_in_probe ? period : 0;
	span->target_ns += period;
	window_scaling_add(&simulation->scaling, &snapshot.sample,
			   is_in_probe || simulation->scaling.is_following, period);
}

static struct cost_record run_span(struct simulation *simulation, bool has_probes)
{
	struct cost_record span = {.span_ns = has_probes ? WINDOW_NS : PAUSE_NS};
	u64 period = has_probes ? WINDOW_PERIOD : PAUSE_PERIOD;
	u32 cpus = simulation->program.has_goroutines ? 1 : CPUS, first = 0;

	for (u64 at = 0; at < span.span_ns; at += period) {
		if (at % SLICE == 0)
			first = random_below(&simulation->seed, simulation->count);
		simulation->now += period;
		for (u32 cpu = 0; cpu < cpus; cpu++)
			run_to_sample(simulation, (first + cpu) % simulation->count, has_probes,
				      &span);
	}
	return span;
}

/* Returns whether the estimates were doubted. */
static bool simulate(struct program program, u64 seed, double *ratio)
{
	struct simulation simulation = {program, .seed = seed, .count = 1};
	double estimated = 0, steps = 0;

	while (simulation.count < MAX_LOOPS && program.loops[simulation.count].work_ns)
		simulation.count++;
	for (int i = 0; i < PERIODS; i++) {
		struct cost_record window = run_span(&simulation, true);

		window_scaling_take_traced(&simulation.scaling, &window, 1);
		window_scaling_end_window(&simulation.scaling);

		struct cost_record pause = run_span(&simulation, false);

		window_scaling_weigh_pause(&simulation.scaling, &pause);
		estimated += (double)window.hits * (1 + pause.weight);
	}
	for (u32 i = 0; i < simulation.count; i++)
		steps += simulation.program.loops[i].steps;
	*ratio = estimated / steps;

	bool is_uncertain = window_scaling_is_uncertain(&simulation.scaling);

	window_scaling_deinit(&simulation.scaling);
	return is_uncertain;
}

static void assert_estimated(struct program program, double tolerance)
{
	for (u64 seed = 0; seed < SEEDS; seed++) {
		double ratio;

		assert_false(simulate(program, seed, &ratio));
		assert_float_equal(ratio, 1, tolerance);
	}
}

static void assert_doubted(struct program program)
{
	for (u64 seed = 0; seed < SEEDS; seed++) {
		double ratio;

		assert_true(simulate(program, seed, &ratio));
	}
}

static void each_thread_is_told_by_its_own_counter(void **state)
{
	assert_estimated((struct program){{{10, true}, {40, true}}}, 0.02);
	assert_estimated((struct program){{{10, true}, {2000}}}, 0.02);
}

static void threads_that_wait_for_a_cpu_keep_pace_with_those_that_are_counted(void **state)
{
	struct loop loop = {10, true};

	assert_estimated((struct program){{loop, loop, loop, loop, loop, loop}}, 0.02);
}

static void threads_are_not_taken_to_be_slowed_alike(void **state)
{
	assert_estimated((struct program){{{500}, {10000}}}, 0.2);
}

static void brief_work_is_doubted_beside_long_work(void **state)
{
	assert_doubted((struct program){{{10}, {10000}}});
}

static void goroutines_that_take_turns_are_doubted(void **state)
{
	struct loop loop = {10, true};

	assert_doubted((struct program){{loop, loop, loop, loop}, .has_goroutines = true});
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_thread_is_told_by_its_own_counter),
		cmocka_unit_test(threads_that_wait_for_a_cpu_keep_pace_with_those_that_are_counted),
		cmocka_unit_test(threads_are_not_taken_to_be_slowed_alike),
		cmocka_unit_test(brief_work_is_doubted_beside_long_work),
		cmocka_unit_test(goroutines_that_take_turns_are_doubted),
	};

	return cmocka_run_group_tests_name("workers", tests, NULL, NULL);
}
