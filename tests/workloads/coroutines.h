/*
 * The scenes that each runtime's workload plays, one after the other, with times in ms:
 *   leaf     works 10, waits 50, works 10
 *   parent   works 10, awaits a leaf, works 10; it is played twice
 *   spawner  works 10, starts two orphans and ends; each orphan later works 10
 *   blocker  blocks its thread for 80
 *   hog      works 60
 *   failing  fails; doomed is cancelled; forever is still waiting at the end
 */
#pragma once

#include <unistd.h>

#include "workload.h"

FRAME static void work(int milliseconds)
{
	double end = seconds_on(CLOCK_MONOTONIC) + milliseconds / 1e3;

	while (seconds_on(CLOCK_MONOTONIC) < end)
		SPIN(1000);
}
