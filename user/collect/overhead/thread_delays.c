#include "collect/overhead/thread_delays.h"

#include <math.h>

#define JUDGING_TIME (20 * NS_PER_MS) /* on a CPU and in its queue; the kernel counts in ticks */
#define LEAST_RUN (2 * NS_PER_MS)

void thread_delays_begin_period(struct thread_delays *delays)
{
	for (size_t i = 0; i < THREAD_COST_SLOTS; i++) {
		delays->slots[i].settled_cost = delays->threads[i].cost_ns;
		delays->slots[i].settled_loss = 0;
	}
}

/* Threads that share a slot can set its cost back. */
static double loss_of(const struct thread_delay *delay, u64 cost_ns)
{
	u64 unsettled = cost_ns - min_u64(cost_ns, delay->settled_cost);

	return delay->settled_loss + (double)unsettled * (1 + delay->waiting);
}

/* The wait after a sleep would be as long without probes, so only that after preemption counts. */
static void judge(struct thread_delay *delay, struct thread_cost now)
{
	struct thread_cost before =
		now.tid == delay->judged.tid ? delay->judged : (struct thread_cost){0};
	u64 ran = now.ran_ns - min_u64(now.ran_ns, before.ran_ns);
	u64 queued = now.queued_ns - min_u64(now.queued_ns, before.queued_ns);
	double preemptions = now.preemptions - before.preemptions;
	double switches = preemptions + (now.sleeps - before.sleeps);

	if (!before.tid)
		delay->waiting = 0;
	if (ran < LEAST_RUN || ran + queued < JUDGING_TIME)
		return;
	delay->waiting = (double)queued * preemptions / fmax(switches, 1) / (double)ran;
	delay->judged = now;
	/* One long wait says nothing of the hits before it. */
	delay->settled_loss = loss_of(delay, now.cost_ns);
	delay->settled_cost = now.cost_ns;
}

double thread_delays_worst(struct thread_delays *delays)
{
	double worst = 0;

	for (size_t i = 0; i < THREAD_COST_SLOTS; i++) {
		struct thread_delay *delay = &delays->slots[i];

		if (delays->threads[i].cost_ns != delay->settled_cost)
			judge(delay, delays->threads[i]);
		worst = fmax(worst, loss_of(delay, delays->threads[i].cost_ns));
	}
	return worst;
}
