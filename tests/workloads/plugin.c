/* A library built several times over: with the same layout, but other names and frame sizes. */
#include "workload.h"

#ifndef WORK
#define WORK work
#define FRAME_SIZE 200
#endif

FRAME static void WORK(double seconds)
{
	volatile char locals[FRAME_SIZE];

	locals[0] = 0;
	SPIN_FOR(seconds);
}

void run_plugin(double seconds);

void run_plugin(double seconds)
{
	WORK(seconds);
	KEEP_FRAME();
}
