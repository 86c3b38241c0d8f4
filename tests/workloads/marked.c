/*
 * marked [COUNT|parked]: the scenes of coroutines.h as a runtime of one's own would mark them; so
 * many coroutines that each run 10 times, at 200,000 transitions a second; or one that stays
 * parked.
 */
#include <stdlib.h>
#include <string.h>

#include "../../include/profbpf.h"
#include "coroutines.h"

enum id { LEAF = 1, PARENT, SPAWNER, ORPHAN, OTHER_ORPHAN, SINGLE, FOREVER };

static void start(long id, const char *name)
{
	PROFBPF_CORO_CREATED(id, name);
	PROFBPF_CORO_RUNNING(id);
}

static void play_parent(void)
{
	start(PARENT, "parent");
	work("parent", 10);
	start(LEAF, "leaf");
	work("leaf", 10);
	PROFBPF_CORO_PAUSED(LEAF);
	PROFBPF_CORO_PAUSED(PARENT);
	usleep(45000);
	PROFBPF_CORO_WOKEN(LEAF);
	MEASURE("woken", usleep(5000));
	PROFBPF_CORO_RUNNING(LEAF);
	work("leaf", 10);
	PROFBPF_CORO_COMPLETED(LEAF);
	PROFBPF_CORO_RUNNING(PARENT);
	work("parent", 10);
	PROFBPF_CORO_COMPLETED(PARENT);
}

static void play_spawner(void)
{
	start(SPAWNER, "spawner");
	work("spawner", 10);
	for (long id = ORPHAN; id <= OTHER_ORPHAN; id++)
		PROFBPF_CORO_CREATED(id, "orphan");
	PROFBPF_CORO_COMPLETED(SPAWNER);
	for (long id = ORPHAN; id <= OTHER_ORPHAN; id++) {
		PROFBPF_CORO_RUNNING(id);
		work("orphan", 10);
		PROFBPF_CORO_COMPLETED(id);
	}
}

static void play_scenes(void)
{
	start(FOREVER, "forever");
	PROFBPF_CORO_PAUSED(FOREVER);
	play_parent();
	play_parent();
	play_spawner();
	start(SINGLE, "blocker");
	profbpf_tag("route", "/slow");
	MEASURE("blocker", usleep(80000));
	PROFBPF_CORO_COMPLETED(SINGLE);
	profbpf_untag("route");
	start(SINGLE, "hog");
	{
		PROFBPF_ZONE("hogging");
		work("hog", 60);
	}
	PROFBPF_CORO_COMPLETED(SINGLE);
	start(SINGLE, "failing");
	PROFBPF_CORO_FAILED(SINGLE);
	PROFBPF_CORO_CREATED(SINGLE, "doomed");
	PROFBPF_CORO_CANCELLED(SINGLE);
	PROFBPF_CORO_STILLBORN("cached");
}

static void keep_pace(double *due)
{
	*due += 1 / 200e3;
	while (seconds_on(CLOCK_MONOTONIC) < *due)
		;
}

static void run_many(long count)
{
	double due = seconds_on(CLOCK_MONOTONIC);

	for (long id = 0; id < count; id++, keep_pace(&due)) {
		PROFBPF_CORO_CREATED(id, "many");
		for (int run = 1; run <= 10; run++) {
			keep_pace(&due);
			PROFBPF_CORO_RUNNING(id);
			keep_pace(&due);
			if (run < 10)
				PROFBPF_CORO_PAUSED(id);
		}
		PROFBPF_CORO_COMPLETED(id);
	}
}

static void stay_parked(void)
{
	start(FOREVER, "forever");
	PROFBPF_CORO_PAUSED(FOREVER);
	puts("parked");
	fflush(stdout);
	await_release();
}

int main(int count, char **arguments)
{
	if (count > 1 && !strcmp(arguments[1], "parked"))
		stay_parked();
	else if (count > 1)
		run_many(strtol(arguments[1], NULL, 10));
	else
		play_scenes();
}
