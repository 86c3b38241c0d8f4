/*
 * phases STEADY CHANGING: spends so many seconds in steady(), and then so many in changing().
 * -DPADDED makes it another build, with every function at another address.
 */
#include "workload.h"

#ifdef PADDED
__asm__(".text\n.skip 4096, 0x90");
#endif

FRAME static void steady(double seconds)
{
	SPIN_FOR(seconds);
}

FRAME static void changing(double seconds)
{
	SPIN_FOR(seconds);
}

FRAME static void work(double steady_seconds, double changing_seconds)
{
	steady(steady_seconds);
	changing(changing_seconds);
	KEEP_FRAME();
}

int main(int argc, char **argv)
{
	say_ready();
	work(seconds_argument(argc, argv, 1), seconds_argument(argc, argv, 2));
	return 0;
}
