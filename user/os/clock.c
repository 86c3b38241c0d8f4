#include "os/clock.h"

#include <pthread.h>

#include "os/procfs.h"

static u64 namespace_offset;

static void read_namespace_offset(void)
{
	auto_buffer struct buffer offsets = {0};
	char *line = strstr(read_text(&offsets, "/proc/self/timens_offsets") ?: "", "monotonic");

	if (line) {
		u64 seconds = strtoll(line + strlen("monotonic"), &line, 10);

		namespace_offset = seconds * NS_PER_SECOND + strtoull(line, NULL, 10);
	}
}

static u64 read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return timespec_ns(now);
}

u64 monotonic_now(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_namespace_offset);
	return read_clock(CLOCK_MONOTONIC) - namespace_offset;
}

u64 unix_now(void)
{
	return read_clock(CLOCK_REALTIME);
}

u64 thread_cpu_time(void)
{
	return read_clock(CLOCK_THREAD_CPUTIME_ID);
}
