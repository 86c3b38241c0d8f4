#include "collect/overhead.h"

#include <math.h>

#define REPORT_INTERVAL (250 * NS_PER_MS)
#define CHECK_INTERVAL (5 * NS_PER_MS)
#define MIN_WINDOW (20 * NS_PER_MS)
#define SAVING_TIME NS_PER_SECOND /* the credit of at most so long can be spent at once */
#define WINDOW_MEMORY 0.75
/* Past this share of the CPU time, the cost is not known well enough to tell the work beside it. */
#define MAX_COST_SHARE 0.75
#define SURE_COST_SHARE 0.5 /* and past this, it may be that much */
#define BUSY_LOAD 0.5	    /* of a core */

static double full_credit(const struct overhead *overhead)
{
	return overhead->limit * SAVING_TIME;
}

void overhead_init(struct overhead *overhead, double limit, struct spending now)
{
	*overhead = (struct overhead){.reported = now};
	overhead_limit(overhead, limit, now);
}

void overhead_limit(struct overhead *overhead, double limit, struct spending now)
{
	overhead->limit = limit;
	overhead->checked = now;
	overhead->credit_ns = full_credit(overhead);
}

u64 overhead_due(const struct overhead *overhead)
{
	return overhead->limit ? overhead->checked.time + CHECK_INTERVAL
			       : overhead->reported.time + REPORT_INTERVAL;
}

bool overhead_should_switch(struct overhead *overhead, struct spending now)
{
	double earned = overhead->limit * (double)(now.time - overhead->checked.time);
	double spent = (double)(now.cost_ns - overhead->checked.cost_ns);

	overhead->checked = now;
	overhead->credit_ns = fmin(overhead->credit_ns + earned - spent, full_credit(overhead));
	if (overhead->is_off)
		return overhead->credit_ns >= full_credit(overhead);
	return overhead->limit && overhead->credit_ns < 0 &&
	       now.time >= overhead->reported.time + MIN_WINDOW;
}

bool overhead_should_report(const struct overhead *overhead, struct spending now)
{
	return now.time >= overhead->reported.time + REPORT_INTERVAL;
}

/*
 * Whether probes took time that the target would have worked in, given the `cpu` that it used in a
 * `span` without them. A target that shares its core or has a quota may be busy on far less than a
 * core. It shows by using as much without the probes, where one that waits for requests uses less.
 */
static bool was_held_back(const struct overhead *overhead, u64 cpu, u64 span)
{
	double load = overhead->window_cpu_ns / overhead->window_time_ns;

	if (overhead->window_work_ns >= overhead->window_cpu_ns * (1 - SURE_COST_SHARE))
		return false;
	return load > BUSY_LOAD || (double)cpu > (double)span * load * (1 - SURE_COST_SHARE);
}

/*
 * Probes slow a busy loop, but not the arrival of requests. Calls for each second of the target's
 * own work are the same with and without them either way, so that is what windows are scaled by.
 */
struct cost_record overhead_report(struct overhead *overhead, struct spending now, bool switches)
{
	const struct spending *before = &overhead->reported;
	u64 span = now.time - before->time, cpu = now.cpu_ns - before->cpu_ns;
	struct cost_record record = {{now.time},
				     span,
				     now.cost_ns - before->cost_ns,
				     now.hits - before->hits,
				     max_u64(span, cpu),
				     .was_off = overhead->is_off,
				     .goes_off = switches && !overhead->is_off};
	double work = (double)cpu - (double)record.cost_ns;

	overhead->credit_ns += overhead->limit * (double)(record.target_ns - span);
	if (record.goes_off) {
		/* The kernel counts CPU time in ticks, which are coarse for one window. */
		overhead->window_work_ns = overhead->window_work_ns * WINDOW_MEMORY + work;
		overhead->window_time_ns = overhead->window_time_ns * WINDOW_MEMORY + (double)span;
		overhead->window_cpu_ns = overhead->window_cpu_ns * WINDOW_MEMORY + (double)cpu;
		overhead->last_window_ns = span;
	} else if (record.was_off) {
		double window_work = overhead->window_work_ns / overhead->window_time_ns *
				     (double)overhead->last_window_ns;

		bool knows_work =
			overhead->window_work_ns > overhead->window_cpu_ns * (1 - MAX_COST_SHARE);

		record.weight = knows_work ? work / window_work
					   : (double)span / (double)overhead->last_window_ns;
		overhead->may_fall_short |= was_held_back(overhead, cpu, span);
	}
	overhead->is_off ^= switches;
	overhead->reported = now;
	return record;
}
