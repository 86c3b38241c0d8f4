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
	double end = cpu_seconds() + seconds_argument(argc, argv, 1);
	/* Rounds of a fixed length could fall in step with the sampling period. */
	unsigned seed = 1;

	say_ready();
	while (cpu_seconds() < end) {
		long unit = (long)(UNIT * (5 + rand_r(&seed) % 1000 / 200.0));

		sixty(unit);
		thirty(unit);
		ten(unit);
	}
	return 0;
}
