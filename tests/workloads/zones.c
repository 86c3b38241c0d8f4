/* zones FRAMES | zones names N: every mark of profbpf.h. It is C11 and C++17 alike. */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "../../include/profbpf.h"
#include "workload.h"

static void nap(long milliseconds)
{
	struct timespec time = {0, milliseconds * 1000000};

	nanosleep(&time, NULL);
}

static void visit(int depth)
{
	PROFBPF_ZONE("visit");
	if (!depth) {
		nap(1);
		return;
	}
	visit(depth - 1);
	visit(depth - 1);
}

static __attribute__((noinline)) void draw(long frame)
{
	char text[32];

	PROFBPF_ZONE("draw");
	snprintf(text, sizeof(text), "frame %ld", frame);
	PROFBPF_ZONE_TEXT(text);
	PROFBPF_ZONE_VALUE(-frame);
	{
		PROFBPF_ZONE("pass");
		PROFBPF_ZONE_NAME(frame % 2 ? "odd pass" : "even pass");
		nap(frame == 3 ? 60 : 5);
	}
	PROFBPF_ZONE_TEXT("<second> \"line\"");
	visit(2);
}

static void *load(void *unused)
{
	PROFBPF_THREAD_NAME("a loader with a long name");
	PROFBPF_ZONE("load");
	nap(10);
	PROFBPF_FRAME_END("loading");
	return unused;
}

static void make_up_names(long count)
{
	char name[32];

	for (long i = 0; i < count; i++) {
		snprintf(name, sizeof(name), "zone %ld", i);
		PROFBPF_ZONE(name);
	}
}

int main(int argc, char **argv)
{
	long count = strtol(argv[argc - 1], NULL, 10);
	pthread_t loader;

	if (argc > 2) {
		make_up_names(count);
		return 0;
	}
	PROFBPF_FRAME_START("loading");
	pthread_create(&loader, NULL, load, NULL);
	pthread_join(loader, NULL);
	PROFBPF_MESSAGE("loaded");
	PROFBPF_FRAME_MARK(NULL);
	for (long frame = 0; frame < count; frame++) {
		PROFBPF_TAG_SCOPE("scene", "intro");
		MEASURE("draw", draw(frame));
		PROFBPF_PLOT("queue", frame == 1 ? (double)NAN : (double)frame + 0.5);
		PROFBPF_FRAME_MARK(NULL);
	}
	return 0;
}
