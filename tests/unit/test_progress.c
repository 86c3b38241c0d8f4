/* The estimates of what a target did between windows, against simulated targets. */
#include <math.h>

#include "unit.h"

#include "collect/overhead/span_cost.h"
#include "collect/overhead/window_scaling.h"

#define SEEDS 20
#define PERIODS 16
#define WINDOW_NS (40 * NS_PER_MS)
#define PAUSE_NS (210 * NS_PER_MS)
#define WINDOW_SAMPLES 200
#define PERIOD_NS (WINDOW_NS / WINDOW_SAMPLES)
#define PAUSE_SAMPLES 210
#define HIT_NS 1000.0
#define PLACES 8
#define WORK_PC 0x401000
#define PROBE_PC 0x402000
#define OTHER_PC 0x403000

/* A step is some work and one hit. */
struct target {
	double work_ns;
	double recovery_ns; /* that a hit adds to the first instruction after it */
	bool is_skewed;	    /* with probes, its samples avoid half of its instructions */
	bool counts_steps;
	bool has_many_probes; /* so a short window gives few snapshots at the one that tells */
	bool has_clock;	      /* a word that moves with time, and is no counter */
	bool has_bystander;   /* a thread that is as busy, and meets no probe */
	u64 queued_ns;	      /* for which it waits for a CPU as each window opens */
	double last_work_ns;  /* if it differs in the last pause */
	bool leaves_loop;     /* in the last pause, and a word far ahead of the counter stays */
	bool nears_bound;     /* in the last pause, and most samples see only the bound */
	bool traps_late;      /* a probe is sampled as it goes out */
};

struct simulation {
	struct target target;
	struct window_scaling scaling;
	u64 seed, now, far_word;
	u16 unsampled_hits;
	double steps, estimated_steps;
};

static double chance(struct simulation *simulation)
{
	return (double)(random_next(&simulation->seed) >> 11) * 0x1p-53;
}

static u16 take_hits(struct simulation *simulation)
{
	u16 hits = simulation->unsampled_hits;

	simulation->unsampled_hits = 0;
	return hits;
}

static void sample_work(struct simulation *simulation, u64 place)
{
	struct progress_sample sample = {WORK_PC + 4 * place, 1, 1, IN_OWN_CODE,
					 take_hits(simulation)};

	window_scaling_add(&simulation->scaling, &sample, false, PERIOD_NS);
}

static void sample_probe(struct simulation *simulation)
{
	struct progress_snapshot snapshot = {{PROBE_PC, 1, 1, IN_PROBE, take_hits(simulation)},
					     simulation->now};

	snapshot.words[0] = random_next(&simulation->seed);
	snapshot.words[1] = simulation->target.has_clock ? simulation->now : 0;
	snapshot.words[2] = simulation->target.counts_steps ? (u64)simulation->steps : 0;

	bool is_elsewhere = simulation->target.has_many_probes && simulation->now > WINDOW_NS &&
			    simulation->now % (WINDOW_NS / 5) >= WINDOW_NS / WINDOW_SAMPLES;

	window_scaling_add(&simulation->scaling, &snapshot.sample, !is_elsewhere, PERIOD_NS);
}

/* Away from the probe, the counter is in another word. */
static void sample_counting(struct simulation *simulation, bool is_in_loop)
{
	struct progress_snapshot snapshot = {{WORK_PC, 1, 1, IN_OWN_CODE}, simulation->now};

	snapshot.words[1] = simulation->target.has_clock ? simulation->now : 0;
	snapshot.words[2] = random_next(&simulation->seed);
	snapshot.words[3] = is_in_loop ? (u64)simulation->steps : simulation->far_word;
	window_scaling_add(&simulation->scaling, &snapshot.sample, true, PAUSE_NS / PAUSE_SAMPLES);
}

static void sample_bystander(struct simulation *simulation)
{
	struct progress_sample sample = {OTHER_PC, 1, 2, IN_OWN_CODE, false};

	if (simulation->target.has_bystander)
		window_scaling_add(&simulation->scaling, &sample, false, PERIOD_NS);
}

static u64 cpu_time(const struct simulation *simulation, u64 span_ns)
{
	return span_ns * (1 + simulation->target.has_bystander);
}

/* Returns its hits. */
static double run_window(struct simulation *simulation)
{
	const struct target *target = &simulation->target;
	double step_ns = HIT_NS + target->recovery_ns + target->work_ns;
	double hits = floor(WINDOW_NS / step_ns);
	u64 sampled_cost_ns = 0;

	simulation->now += target->queued_ns;
	for (int i = 0; i < WINDOW_SAMPLES; i++) {
		double at = chance(simulation) * step_ns;

		simulation->now += WINDOW_NS / WINDOW_SAMPLES;
		simulation->steps += hits / WINDOW_SAMPLES;
		simulation->unsampled_hits = (u16)(floor(hits * (i + 1) / WINDOW_SAMPLES) -
						   floor(hits * i / WINDOW_SAMPLES));
		sampled_cost_ns += at < HIT_NS ? WINDOW_NS / WINDOW_SAMPLES : 0;
		if (at < HIT_NS)
			sample_probe(simulation);
		else if (at < HIT_NS + target->recovery_ns)
			sample_work(simulation, 0);
		else
			sample_work(simulation,
				    random_below(&simulation->seed,
						 target->is_skewed && chance(simulation) < 0.9
							 ? PLACES / 2
							 : PLACES));
		sample_bystander(simulation);
	}

	/* A heavy cost is known only as well as samples tell it. */
	struct cost_record span = {.span_ns = WINDOW_NS + target->queued_ns,
				   .cost_ns = 2 * HIT_NS < step_ns ? (u64)(hits * HIT_NS)
								   : sampled_cost_ns,
				   .hits = (u64)hits,
				   .target_ns = cpu_time(simulation, WINDOW_NS)};

	window_scaling_take_traced(&simulation->scaling, &span, HIT_NS / step_ns);
	window_scaling_end_window(&simulation->scaling);
	return hits;
}

static struct cost_record run_pause(struct simulation *simulation, bool is_last)
{
	const struct target *target = &simulation->target;
	struct cost_record span = {.span_ns = PAUSE_NS,
				   .target_ns = cpu_time(simulation, PAUSE_NS)};
	double work_ns = is_last && target->last_work_ns ? target->last_work_ns : target->work_ns;

	simulation->far_word =
		(u64)(simulation->steps + (target->nears_bound ? 1 : 3) * PAUSE_NS / work_ns);
	if (target->traps_late)
		sample_probe(simulation);
	for (int i = 0; i < PAUSE_SAMPLES; i++) {
		simulation->now += PAUSE_NS / PAUSE_SAMPLES;
		simulation->steps += PAUSE_NS / work_ns / PAUSE_SAMPLES;
		if (simulation->scaling.is_following)
			sample_counting(simulation,
					!is_last || !(target->leaves_loop ||
						      (target->nears_bound && i % 10 < 8)));
		else
			sample_work(simulation, random_below(&simulation->seed, PLACES));
		sample_bystander(simulation);
	}
	window_scaling_weigh_pause(&simulation->scaling, &span);
	return span;
}

/* Returns whether the estimates were doubted. */
static bool simulate(struct target target, u64 seed, double *ratio)
{
	struct simulation simulation = {target, .seed = seed};

	for (int i = 0; i < PERIODS; i++) {
		double hits = run_window(&simulation);
		struct cost_record pause = run_pause(&simulation, i == PERIODS - 1);

		simulation.estimated_steps += hits * (1 + pause.weight);
		assert_true(pause.time_weight * WINDOW_NS <= PAUSE_NS + 1);
	}

	bool is_uncertain = window_scaling_is_uncertain(&simulation.scaling);

	*ratio = simulation.estimated_steps / simulation.steps;
	window_scaling_deinit(&simulation.scaling);
	return is_uncertain;
}

static void assert_estimated(struct target target, double tolerance)
{
	for (u64 seed = 0; seed < SEEDS; seed++) {
		double ratio;

		assert_false(simulate(target, seed, &ratio));
		assert_float_equal(ratio, 1, tolerance);
	}
}

static void a_light_cost_is_subtracted(void **state)
{
	assert_estimated((struct target){5000}, 0.01);
}

static void a_heavy_cost_is_seen_through_by_samples(void **state)
{
	assert_estimated((struct target){1000}, 0.2);
	assert_estimated((struct target){300}, 0.2);
}

static void what_a_hit_disturbs_is_left_out(void **state)
{
	double sum = 0, ratio;

	for (u64 seed = 0; seed < SEEDS; seed++) {
		simulate((struct target){160, .recovery_ns = 40}, seed, &ratio);
		assert_float_equal(ratio, 1, 0.2);
		sum += ratio;
	}
	/* Were it taken for work, the mean would be 0.8. */
	assert_float_equal(sum / SEEDS, 1, 0.1);
}

static void samples_that_shift_within_a_loop_are_no_disturbance(void **state)
{
	assert_estimated((struct target){1000, .is_skewed = true}, 0.2);
}

static void other_threads_and_clocks_do_not_mislead(void **state)
{
	assert_estimated((struct target){500, .has_bystander = true}, 0.2);
	assert_estimated((struct target){500, .has_clock = true}, 0.2);
}

static void a_counter_tells_however_brief_the_work(void **state)
{
	assert_estimated((struct target){10, 40, .counts_steps = true, .has_clock = true}, 0.02);
	/* Here a window has a sample or two outside the probes. */
	assert_estimated((struct target){2, 8, .counts_steps = true}, 0.02);
	/* And here most have none. */
	assert_estimated((struct target){1.2, .counts_steps = true}, 0.02);
}

static void a_counter_that_is_found_needs_few_snapshots(void **state)
{
	assert_estimated((struct target){2, 8, .counts_steps = true, .has_many_probes = true},
			 0.02);
}

static void a_wait_for_a_cpu_does_not_mislead_a_counter(void **state)
{
	assert_estimated((struct target){2, 8, .counts_steps = true, .queued_ns = 2 * WINDOW_NS},
			 0.02);
	assert_estimated((struct target){500, .has_clock = true, .queued_ns = 10 * WINDOW_NS}, 0.2);
}

static void a_counter_tells_of_a_change_of_pace_in_the_last_pause(void **state)
{
	assert_estimated((struct target){6, 8, .counts_steps = true, .last_work_ns = 2}, 0.02);
	assert_estimated((struct target){2, 8, .counts_steps = true, .last_work_ns = 20}, 0.02);
}

static void no_constant_passes_for_a_counter(void **state)
{
	assert_estimated((struct target){2, 8, .counts_steps = true, .leaves_loop = true}, 0.02);
	assert_estimated((struct target){2, 8, .counts_steps = true, .nears_bound = true}, 0.002);
}

static void a_probe_that_is_going_out_is_no_part_of_the_next_window(void **state)
{
	assert_estimated((struct target){2, 8, .counts_steps = true, .traps_late = true}, 0.02);
}

static void brief_work_without_one_is_doubted(void **state)
{
	for (u64 seed = 0; seed < SEEDS; seed++) {
		double ratio;

		assert_true(simulate((struct target){10, 40}, seed, &ratio));
	}
}

/* Of a span of 10 ms, in which threads were sampled each 100 us. In microseconds. */
static u64 cpu_time_of(u64 count, u64 samples_in_step, u64 clock_ms)
{
	struct span_samples samples = {0};

	for (u64 i = 0; i < count; i++)
		span_samples_add(&samples,
				 &(struct progress_sample){.clock_moved = i % samples_in_step == 0},
				 100 * NS_PER_US);
	return (u64)span_samples_cpu_time(&samples, clock_ms * NS_PER_MS, 10 * NS_PER_MS,
					  4 * NS_PER_MS) /
	       NS_PER_US;
}

static void a_span_gets_no_tick_of_another(void **state)
{
	for (u64 clock_ms = 6; clock_ms <= 14; clock_ms++) {
		assert_int_equal(cpu_time_of(100, 40, clock_ms), 10000);
		assert_int_equal(cpu_time_of(300, 40, 3 * clock_ms), 30000);
	}
	/* Nor time that was stolen from it. */
	assert_int_equal(cpu_time_of(100, 40, 20), 11000);
	/* The clock of a thread that often sleeps is up to date, and its samples go by chance. */
	assert_int_equal(cpu_time_of(30, 2, 5), 5000);
	assert_int_equal(cpu_time_of(0, 1, 5), 5000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_light_cost_is_subtracted),
		cmocka_unit_test(a_heavy_cost_is_seen_through_by_samples),
		cmocka_unit_test(what_a_hit_disturbs_is_left_out),
		cmocka_unit_test(samples_that_shift_within_a_loop_are_no_disturbance),
		cmocka_unit_test(other_threads_and_clocks_do_not_mislead),
		cmocka_unit_test(a_counter_tells_however_brief_the_work),
		cmocka_unit_test(a_counter_that_is_found_needs_few_snapshots),
		cmocka_unit_test(a_wait_for_a_cpu_does_not_mislead_a_counter),
		cmocka_unit_test(a_counter_tells_of_a_change_of_pace_in_the_last_pause),
		cmocka_unit_test(no_constant_passes_for_a_counter),
		cmocka_unit_test(a_probe_that_is_going_out_is_no_part_of_the_next_window),
		cmocka_unit_test(brief_work_without_one_is_doubted),
		cmocka_unit_test(a_span_gets_no_tick_of_another),
	};

	return cmocka_run_group_tests_name("progress", tests, NULL, NULL);
}
