#include "features/cpu/dither.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "abi/cpu/dither.h"

#define RATE_TOLERANCE 0.05
#define MAX_SPEED_CHANGE 8.0 /* samples that go missing must not shorten the period without end */
#define LEAST_RATE 0.05	     /* of a timer, in samples a period. So none is faster than -F */
#define FIRST_DRAWS 6	     /* after which the even start has left no trace */
#define COST_DIVISOR 50 /* a draw interrupts each CPU; it takes at most this part of our time */

static void draw_rates(struct dither *dither)
{
	double period = (double)dither->period_ns;

	dither->kept = (dither->kept + 1) % TIMERS_PER_CPU;
	for (size_t at = 0; at < dither->periods.count; at += TIMERS_PER_CPU) {
		u64 *timers = &dither->periods.items[at];
		double left = 1 + 1.0 / SAMPLES_PER_SPARE - period / (double)timers[dither->kept];
		double rate = LEAST_RATE + erand48(dither->random) * (left - 2 * LEAST_RATE);

		timers[(dither->kept + 1) % TIMERS_PER_CPU] = llround(period / rate);
		timers[(dither->kept + 2) % TIMERS_PER_CPU] = llround(period / (left - rate));
	}
}

void dither_init(struct dither *dither, u64 period_ns, size_t cpus, u64 now)
{
	u64 seed = XXH3_64bits(&now, sizeof(now));

	*dither = (struct dither){period_ns, .started_at = {now, now, now}, .spare_from = now,
				  .due = now + SAMPLES_PER_SPARE * period_ns, .paused_at = now};
	memcpy(dither->random, &seed, sizeof(dither->random));
	while (dither->periods.count < cpus * TIMERS_PER_CPU)
		vec_push(&dither->periods, TIMERS_PER_CPU * period_ns);
	for (int i = 0; i < FIRST_DRAWS; i++)
		draw_rates(dither);
}

void dither_deinit(struct dither *dither)
{
	vec_deinit(&dither->periods);
}

/* In samples, for the average CPU. */
static double loss_by_restart(const struct dither *dither, u32 timer, u64 now)
{
	double sum = 0;

	for (size_t at = timer; at < dither->periods.count; at += TIMERS_PER_CPU) {
		u64 period = dither->periods.items[at];

		sum += (double)((now - dither->started_at[timer]) % period) / (double)period;
	}
	return sum * TIMERS_PER_CPU / (double)dither->periods.count;
}

void dither_draw(struct dither *dither, u64 now)
{
	double lost = 0;

	for (u32 timer = 0; timer < TIMERS_PER_CPU; timer++) {
		if (timer == (dither->kept + 1) % TIMERS_PER_CPU)
			continue;
		lost += loss_by_restart(dither, timer, now);
		dither->started_at[timer] = now;
	}
	dither->spare_from = max_u64(dither->spare_from, now) +
			     llround(lost * SAMPLES_PER_SPARE * (double)dither->period_ns);
	draw_rates(dither);
}

/* Before samples are spare, as those cost an interrupt each; and at no regular time. */
void dither_schedule(struct dither *dither, u64 now, u64 cost_ns)
{
	u64 most = max_u64(dither->spare_from - now, 2 * cost_ns * COST_DIVISOR);

	dither->due = now + llround((double)most * (1 + erand48(dither->random)) / 2);
}

void dither_pause(struct dither *dither, u64 now)
{
	dither->paused_at = dither->paused_at ?: now;
}

/* A timer that is stopped keeps what is left of its period. */
void dither_resume(struct dither *dither, u64 now)
{
	u64 pause = now - (dither->paused_at ?: now);

	for (u32 timer = 0; timer < TIMERS_PER_CPU; timer++)
		dither->started_at[timer] += pause;
	dither->spare_from += pause;
	dither->due += pause;
	dither->paused_at = 0;
}

u64 correct_period(u64 period, u64 first_period, struct busy_total seen, u64 wanted_ns)
{
	double factor = (double)wanted_ns * (double)seen.samples / (double)seen.ns;

	if (fabs(factor - 1) < RATE_TOLERANCE)
		return period;
	return (u64)fmin(fmax((double)period * factor, (double)first_period / MAX_SPEED_CHANGE),
			 (double)first_period * MAX_SPEED_CHANGE);
}
