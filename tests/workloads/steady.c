/*
 * steady SCENE WORK SECONDS [bystander]: a loop with WORK rounds of arithmetic in each step, which
 * measures how much it is slowed. It waits for a line before the loop, if WAIT_FOR_INPUT is set.
 *
 * It prints its steps, the CPU time of a step, the steps of its first second, and the calls of
 * seldom(). No register or word on its stack counts the steps, unless the scene is "counting".
 */
#include <pthread.h>
#include <stdbool.h>
#include <string.h>

#include "../../include/profbpf.h"
#include "workload.h"

#define BATCH 256
#ifndef LEAST_SELDOM_CALLS
#define LEAST_SELDOM_CALLS 0 /* for which it runs on, if it got little CPU in its time */
#endif
#ifndef SELDOM_INTERVAL
#define SELDOM_INTERVAL 0.0005
#endif

#ifndef LATER_WORK
#define LATER_WORK 0 /* that a step has more in the second half of the time */
#endif

static long work;
static volatile long steps, seldom_calls, first_second_steps;

static FRAME void compute(void)
{
	SPIN(work);
}

static FRAME void allocating(void)
{
	void *volatile block = malloc(48);

	compute();
	free(block);
	KEEP_FRAME();
}

static FRAME void zoned(void)
{
	PROFBPF_ZONE("step");
	compute();
	KEEP_FRAME();
}

static FRAME void marked(void)
{
	PROFBPF_CORO_CREATED(&work, "step");
	PROFBPF_CORO_RUNNING(&work);
	compute();
	PROFBPF_CORO_COMPLETED(&work);
	KEEP_FRAME();
}

static FRAME void seldom(void)
{
	seldom_calls++;
	KEEP_FRAME();
}

static FRAME void often(void)
{
	compute();
	KEEP_FRAME();
}

static void *stand_by(void *unused)
{
	for (;;)
		SPIN(1000000);
	return unused;
}

static FRAME void run_batch(void (*step)(void))
{
	for (int i = 0; i < BATCH; i++)
		step();
	steps += BATCH;
	KEEP_FRAME();
}

int main(int argc, char **argv)
{
	void (*step)(void) = !strcmp(argv[1], "zoned")	   ? zoned
			     : !strcmp(argv[1], "marked")  ? marked
			     : !strcmp(argv[1], "calling") ? often
							   : allocating;
	long increment = !strcmp(argv[1], "counting");
	long first_work = strtol(argv[2], NULL, 10);
	volatile long batches = 0;
	pthread_t bystander;

	if (argc > 4)
		pthread_create(&bystander, NULL, stand_by, NULL);
	if (getenv("WAIT_FOR_INPUT")) {
		say_ready();
		getchar();
	}

	double began = seconds_on(CLOCK_MONOTONIC), cpu_before = cpu_seconds();
	double seconds = seconds_argument(argc, argv, 3), seldom_due = 0, now = began;

	while (now < began + seconds || seldom_calls < LEAST_SELDOM_CALLS) {
		if (now < began + 1)
			first_second_steps = steps;
		if (now >= seldom_due) {
			seldom();
			seldom_due = now + SELDOM_INTERVAL;
		}
		work = first_work + (long)(now > began + seconds / 2) * LATER_WORK;
		run_batch(step);
		batches += increment;
		now = seconds_on(CLOCK_MONOTONIC);
	}
	printf("%ld %.2f %ld %ld\n", steps, (cpu_seconds() - cpu_before) * 1e9 / (double)steps,
	       first_second_steps, seldom_calls);
	return batches < 0;
}
