/*
 * split SECONDS [PERIOD_NS]: spends 60%, 30% and 10% of its time under three functions. With a
 * period, it is a job on a timer.
 */
#include "workload.h"

#define UNIT 150000

FRAME static void burn(long rounds)
{
	SPIN(rounds);
}

FRAME static void sixty(long unit)
{
	burn(6 * unit);
	KEEP_FRAME();
}

FRAME static void thirty(long unit)
{
	burn(3 * unit);
	KEEP_FRAME();
}

FRAME static void ten(long unit)
{
	burn(unit);
	KEEP_FRAME();
}

static void await_multiple_of(long period)
{
	long next = ((long)(wall_seconds() * 1e9) / period + 1) * period;

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
			&(struct timespec){next / 1000000000, next % 1000000000}, NULL);
}

int main(int argc, char **argv)
{
	static void (*const parts[])(long) = {sixty, thirty, ten};
	double now = cpu_seconds(), end = now + seconds_argument(argc, argv, 1), spent[3] = {0};
	long period = argc > 2 ? strtol(argv[2], NULL, 10) : 0;

	say_ready();
	while (now < end) {
		if (period) {
			await_multiple_of(period);
			now = cpu_seconds();
		}
		for (int i = 0; i < 3; i++) {
			double began = now;

			parts[i](period ? period / 50 : UNIT);
			now = cpu_seconds();
			spent[i] += now - began;
		}
	}
	note_measured("sixty", spent[0]);
	note_measured("thirty", spent[1]);
	note_measured("ten", spent[2]);
	return 0;
}
