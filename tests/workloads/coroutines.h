/*
 * The scenes that each runtime's workload plays, one after the other, with times in ms:
 *   leaf     works 10, waits 50, works 10
 *   parent   works 10, awaits a leaf, works 10; it is played twice
 *   spawner  works 10, starts two orphans and ends; each orphan later works 10
 *   blocker  blocks its thread for 80
 *   hog      works 60
 *   failing  fails; doomed is cancelled; forever is still waiting at the end
 * Each piece of work is measured, under its scene's name.
 */
#pragma once

#include <unistd.h>

#include "workload.h"

FRAME static void work(const char *scene, int milliseconds)
{
	double began = wall_seconds(), cpu_before = cpu_seconds();
	char name[32];

	while (wall_seconds() < began + milliseconds / 1e3)
		SPIN(1000);
	snprintf(name, sizeof(name), "%s.cpu", scene);
	note_measured(name, cpu_seconds() - cpu_before);
	note_measured(scene, wall_seconds() - began);
}
