/* What the C workloads share. Each prints a line when it is ready to be attached to. */
#pragma once

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* A function that keeps its name and its frame. End it with KEEP_FRAME, or it may tail-call. */
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

static inline double seconds_on(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline double cpu_seconds(void)
{
	return seconds_on(CLOCK_THREAD_CPUTIME_ID);
}

static inline double wall_seconds(void)
{
	return seconds_on(CLOCK_MONOTONIC);
}

/* Tests compare profbpf's figures with these, which go to the file that MEASURED names. */
static inline void note_figure(const char *name, double figure)
{
	const char *path = getenv("MEASURED");
	int file = path ? open(path, O_WRONLY | O_CREAT | O_APPEND, 0600) : -1;
	char line[80];
	int size = snprintf(line, sizeof(line), "%s %.0f\n", name, figure);

	if (file >= 0 && (write(file, line, (size_t)size) != size || close(file)))
		abort();
}

static inline void note_measured(const char *name, double seconds)
{
	note_figure(name, seconds * 1e9);
}

#define MEASURE(name, ...)                                    \
	do {                                                  \
		double began_ = wall_seconds();               \
                                                              \
		__VA_ARGS__;                                  \
		note_measured(name, wall_seconds() - began_); \
	} while (0)

static inline void note_process_cpu(void)
{
	note_measured("cpu", seconds_on(CLOCK_PROCESS_CPUTIME_ID));
}

/* What differs between machines. The code keeps a frame pointer, and calls its argument. */
#ifdef __x86_64__
#define SQUARE "imul %0, %0\n\t"
#define CALLING_CODE "\x55\x48\x89\xe5\xff\xd7\x5d\xc3"
#else
#define SQUARE "mul %0, %0, %0\n\t"
#define CALLING_CODE \
	"\xfd\x7b\xbf\xa9\xfd\x03\x00\x91\x00\x00\x3f\xd6\xfd\x7b\xc1\xa8\xc0\x03\x5f\xd6"
#endif

/* A macro, so that no inlined frame shows. The time it takes does not depend on code alignment. */
#define SPIN(rounds)                                                \
	for (long left_ = (rounds), value_ = 3; left_ > 0; left_--) \
	__asm__ volatile(SQUARE SQUARE : "+r"(value_) : : "cc")

/* Uses this much of the thread's CPU time, however busy the machine is. */
#define SPIN_FOR(seconds)                                                    \
	for (double end_ = cpu_seconds() + (seconds); cpu_seconds() < end_;) \
	SPIN(100000)

static inline double seconds_argument(int argc, char **argv, int index)
{
	return argc > index ? strtod(argv[index], NULL) : 1;
}

static inline void say_ready(void)
{
	puts("ready");
	fflush(stdout);
}

/* With WAIT_FOR_INPUT set, it holds still until it reads a line. */
static inline void await_release(void)
{
	if (getenv("WAIT_FOR_INPUT"))
		getchar();
}
