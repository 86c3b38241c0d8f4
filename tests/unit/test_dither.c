/* When samples fall, with simulated timers and a job that repeats exactly. */
#include <math.h>

#include "unit.h"

#include "abi/cpu/dither.h"
#include "features/cpu/dither.h"

#define PERIOD 2004008
#define SAMPLES 1500 /* in a run */
#define RUNS 200
#define SHARE 0.3 /* of each round of the job */

struct machine {
	struct dither dither;
	u64 next[TIMERS_PER_CPU];
	u64 round_ns, seed;
	double samples, in_share, interrupts;
};

static void fire_until(struct machine *machine, u64 time)
{
	for (u32 timer = 0; timer < TIMERS_PER_CPU; timer++) {
		for (u64 *at = &machine->next[timer]; *at < time;
		     *at += machine->dither.periods.items[timer]) {
			machine->interrupts++;
			if (*at >= machine->dither.spare_from &&
			    !random_below(&machine->seed, SAMPLES_PER_SPARE + 1))
				continue;
			machine->samples++;
			machine->in_share += (double)(*at % machine->round_ns) <
					     SHARE * (double)machine->round_ns;
		}
	}
}

/* Each draw is up to `lateness` late. */
static struct machine run(u64 round_ns, u64 lateness, u64 seed)
{
	struct machine machine = {.round_ns = round_ns, .seed = seed};
	struct dither *dither = &machine.dither;
	u64 now = 1 + random_below(&machine.seed, 1000 * NS_PER_SECOND);
	u64 end = now + (u64)SAMPLES * PERIOD;

	dither_init(dither, PERIOD, 1, now);
	dither_resume(dither, now);
	for (u32 timer = 0; timer < TIMERS_PER_CPU; timer++)
		machine.next[timer] =
			now + random_below(&machine.seed, dither->periods.items[timer]);
	while ((now = dither->due + random_below(&machine.seed, lateness + 1)) < end) {
		fire_until(&machine, now);
		dither_draw(dither, now);
		dither_schedule(dither, now, 0);
		for (u32 timer = 0; timer < TIMERS_PER_CPU; timer++) {
			assert_true(dither->periods.items[timer] > PERIOD);
			if (timer != dither->kept)
				machine.next[timer] = now + dither->periods.items[timer];
		}
	}
	fire_until(&machine, end);
	dither_deinit(dither);
	return machine;
}

static void a_share_is_within_sampling_error_whatever_the_round(void **state)
{
	static const double rounds[] = {0.001, 0.25, 1 / 3.0, 0.5, 1, 1.25, 1.5, 2, 3, 16, 19};

	for (size_t i = 0; i < ARRAY_SIZE(rounds); i++) {
		double variance = 0; /* as a multiple of that of independent samples */

		for (u64 seed = 0; seed < RUNS; seed++) {
			struct machine seen = run(llround(rounds[i] * PERIOD), 0, seed);

			variance += pow(seen.in_share - SHARE * seen.samples, 2) /
				    (seen.samples * SHARE * (1 - SHARE)) / RUNS;
		}
		assert_true(variance < 1.5);
	}
}

static void the_rate_is_kept_and_no_interrupt_is_wasted(void **state)
{
	for (u64 seed = 0; seed < RUNS; seed++) {
		struct machine seen = run(PERIOD, 0, seed);

		assert_float_equal(seen.samples, SAMPLES, 2 * TIMERS_PER_CPU);
		assert_float_equal(seen.interrupts, seen.samples, 2 * TIMERS_PER_CPU);
	}
}

static void the_rate_is_kept_however_late_the_draws_come(void **state)
{
	for (u64 lateness = PERIOD; lateness < 100ull * SAMPLES * PERIOD; lateness *= 10) {
		double mean = 0;

		for (u64 seed = 0; seed < RUNS; seed++)
			mean += run(PERIOD, lateness, seed).samples / RUNS;
		assert_float_equal(mean, SAMPLES, 0.002 * SAMPLES);
	}
}

static void a_pause_changes_nothing(void **state)
{
	struct dither steady, paused;
	u64 now = NS_PER_SECOND, pause = 0;

	dither_init(&steady, PERIOD, 4, now);
	dither_init(&paused, PERIOD, 4, now);
	dither_resume(&steady, now);
	dither_resume(&paused, now);
	for (int i = 0; i < 20; i++) {
		dither_pause(&paused, now + pause + 1);
		dither_pause(&paused, now + pause + 2);
		pause += 12345678;
		dither_resume(&paused, now + pause + 1);
		assert_int_equal(paused.due, steady.due + pause);
		now = steady.due;
		dither_draw(&steady, now);
		dither_draw(&paused, now + pause);
		dither_schedule(&steady, now, 0);
		dither_schedule(&paused, now + pause, 0);
		assert_int_equal(paused.spare_from, steady.spare_from + pause);
	}
	dither_deinit(&steady);
	dither_deinit(&paused);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_share_is_within_sampling_error_whatever_the_round),
		cmocka_unit_test(the_rate_is_kept_and_no_interrupt_is_wasted),
		cmocka_unit_test(the_rate_is_kept_however_late_the_draws_come),
		cmocka_unit_test(a_pause_changes_nothing),
	};

	return cmocka_run_group_tests_name("dither", tests, NULL, NULL);
}
