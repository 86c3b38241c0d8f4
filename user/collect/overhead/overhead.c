#include "collect/overhead/overhead.h"

#include <math.h>
#include <xxhash.h>

/*
 * A target loses more than can be measured: hits leave its caches cold, and our own work may need
 * its cores. On a busy server that adds about half.
 */
#define AIMED_PART_OF_SLOWDOWN 0.5
/* Probes go on trapping for tens of milliseconds while they are detached, which must be repaid. */
#define PART_OF_AIM_AFTER_A_CUT 0.75
#define FIRST_PERIOD NS_PER_SECOND
/* Functions are detached in steps, and the rest of the second must pay for the later ones. */
#define PERIOD_BEFORE_DETACHING (600 * NS_PER_MS)
#define PERIOD_AFTER_DETACHING (40 * NS_PER_MS)
#define KEPT_PART_OF_AIM 0.5
/* Once nothing is exact anyway, short windows spread both the delays and what is seen. */
#define WINDOW_PERIOD (250 * NS_PER_MS)
#define MIN_WINDOW (8 * NS_PER_MS)
#define LEAST_FIRST_COST (10 * NS_PER_MS)
#define LEAST_LATER_COST NS_PER_MS
#define MAX_JITTER 0.2
#define BRIEF_WINDOW_COST (10 * NS_PER_MS)
/* So that it adds little to that second. */
#define LEAST_LOSS_FOR_BRIEF_WINDOW (10 * BRIEF_WINDOW_COST)

static void begin_period(struct overhead *overhead, u64 now, u64 length)
{
	overhead->period_start = now;
	overhead->period_ns = length;
}

void overhead_init(struct overhead *overhead, double limit, bool may_detach, u64 now)
{
	double aimed = AIMED_PART_OF_SLOWDOWN * limit;

	*overhead = (struct overhead){.aim = limit < 1 ? aimed / (aimed + 1 - limit) : 0};
	overhead->usual_period_ns = may_detach ? PERIOD_BEFORE_DETACHING : FIRST_PERIOD;
	begin_period(overhead, now, overhead->usual_period_ns);
}

static double allowance(const struct overhead *overhead)
{
	return overhead->aim * (double)overhead->period_ns;
}

bool overhead_is_too_high(const struct overhead *overhead, u64 now, u64 lost_ns)
{
	return overhead->aim && lost_ns > overhead->aim * (now - overhead->period_start);
}

bool overhead_is_exceeded(const struct overhead *overhead, u64 now, u64 lost_ns)
{
	return overhead_is_too_high(overhead, now, lost_ns) &&
	       (double)lost_ns > allowance(overhead) && now >= overhead->period_start + MIN_WINDOW;
}

/*
 * A target that waits for a CPU loses its allowance in a few hits. They are too few to estimate
 * from, or to detach a function for.
 */
bool overhead_has_seen_enough(const struct overhead *overhead, u64 cost_ns)
{
	return (double)cost_ns >=
	       fmin(allowance(overhead), overhead->has_cut ? LEAST_LATER_COST : LEAST_FIRST_COST);
}

bool overhead_is_near(const struct overhead *overhead, u64 lost_ns)
{
	return overhead->aim && (double)lost_ns > allowance(overhead) / 2;
}

/* A quiet period ends early, so that a burst finds a whole allowance and no more. */
bool overhead_renew(struct overhead *overhead, u64 now, u64 lost_ns)
{
	u64 elapsed = now - overhead->period_start;
	bool is_quiet = !overhead_is_too_high(overhead, now, 4 * lost_ns);

	if (elapsed < overhead->period_ns / (is_quiet ? 4 : 1))
		return false;
	begin_period(overhead, now, overhead->usual_period_ns);
	return true;
}

/*
 * What is left may be called more often once the target runs freely, or it may go by a timer. Only
 * the next period shows which, so only what costs too much even now is detached.
 */
double overhead_affordable_part(const struct overhead *overhead, double lost_share)
{
	return fmin(overhead->aim / lost_share, 1) * KEPT_PART_OF_AIM;
}

static void note_cut(struct overhead *overhead)
{
	if (!overhead->has_cut)
		overhead->aim *= PART_OF_AIM_AFTER_A_CUT;
	overhead->has_cut = true;
}

void overhead_note_detaching(struct overhead *overhead, u64 now)
{
	note_cut(overhead);
	begin_period(overhead, now, PERIOD_AFTER_DETACHING);
}

void overhead_end_window(struct overhead *overhead, u64 now, u64 lost_ns)
{
	note_cut(overhead);
	overhead->is_off = true;
	overhead->window_lost_ns = (double)lost_ns;
	overhead->usual_period_ns = WINDOW_PERIOD;
	begin_period(overhead, now, WINDOW_PERIOD);
}

void overhead_begin_window(struct overhead *overhead, u64 now)
{
	overhead->is_off = false;
	begin_period(overhead, now, overhead->usual_period_ns);
}

/* The pauses vary, or windows could fall in step with a target's timer. */
static u64 end_of_pause(const struct overhead *overhead, u64 lost_ns)
{
	double chance = (double)(XXH3_64bits(&overhead->period_start, sizeof(u64)) >> 11) * 0x1p-53;
	double due = (overhead->window_lost_ns + (double)lost_ns) / overhead->aim -
		     overhead->window_lost_ns;

	return max_u64(overhead->period_start, overhead->broken_pause_end) +
	       (u64)(due * (1 + MAX_JITTER * chance));
}

bool overhead_allows_window(const struct overhead *overhead, u64 now, u64 lost_ns)
{
	return now >= end_of_pause(overhead, lost_ns);
}

bool overhead_allows_brief_window(const struct overhead *overhead)
{
	return !overhead->broken_pause_end &&
	       overhead->window_lost_ns >= LEAST_LOSS_FOR_BRIEF_WINDOW;
}

void overhead_begin_brief_window(struct overhead *overhead, u64 now, u64 lost_ns)
{
	overhead->broken_pause_end = end_of_pause(overhead, lost_ns);
	overhead->is_off = false;
	begin_period(overhead, now, (u64)(BRIEF_WINDOW_COST / overhead->aim));
}
