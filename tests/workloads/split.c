/* split SECONDS: spends 60%, 30% and 10% of its time under three functions. */
#include "workload.h"

#define UNIT 20000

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

int main(int argc, char **argv)
{
	static void (*const parts[])(long) = {sixty, thirty, ten};
	double now = cpu_seconds(), end = now + seconds_argument(argc, argv, 1), spent[3] = {0};
	/* Rounds of a fixed length could fall in step with the sampling period. */
	unsigned seed = 1;

	say_ready();
	while (now < end) {
		long unit = (long)(UNIT * (5 + rand_r(&seed) % 1000 / 200.0));

		for (int i = 0; i < 3; i++) {
			double began = now;

			parts[i](unit);
			now = cpu_seconds();
			spent[i] += now - began;
		}
	}
	note_measured("sixty", spent[0]);
	note_measured("thirty", spent[1]);
	note_measured("ten", spent[2]);
	return 0;
}
