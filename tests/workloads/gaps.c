/*
 * gaps: feels what a sample costs. For each line "SECONDS" on its input it spins on the clock,
 * 45 frames and 17 KB deep, and prints the median time in ns for which it was interrupted.
 */
#include <x86intrin.h>

#include "workload.h"

#define MAX_GAPS 100000
#define SHORTEST_GAP_TICKS 2000

static unsigned long long gaps[MAX_GAPS];

static int compare(const void *left, const void *right)
{
	unsigned long long a = *(const unsigned long long *)left, b = *(const unsigned long long *)right;

	return (a > b) - (a < b);
}

FRAME static double watch_clock(double seconds)
{
	double start = seconds_on(CLOCK_MONOTONIC), now = start;
	unsigned long long first = __rdtsc();
	size_t count = 0;

	for (; now < start + seconds; now = seconds_on(CLOCK_MONOTONIC)) {
		unsigned long long before = __rdtsc();

		for (int i = 0; i < 100000; i++) {
			unsigned long long after = __rdtsc();

			if (after - before > SHORTEST_GAP_TICKS && count < MAX_GAPS)
				gaps[count++] = after - before;
			before = after;
		}
	}

	double ns_per_tick = (now - start) * 1e9 / (double)(__rdtsc() - first);

	qsort(gaps, count, sizeof(*gaps), compare);
	return (double)gaps[count / 2] * ns_per_tick;
}

/* Distinct functions, so that each frame needs a rule of its own. */
#define LEVEL(name, next)                        \
	FRAME static double name(double seconds) \
	{                                        \
		volatile char locals[400];       \
                                                 \
		locals[0] = 0;                   \
		return next(seconds) + locals[0]; \
	}
#define FIVE_LEVELS(name, next) \
	LEVEL(name##4, next) LEVEL(name##3, name##4) LEVEL(name##2, name##3) LEVEL(name##1, name##2) LEVEL(name, name##1)

// clang-format off
FIVE_LEVELS(h, watch_clock) FIVE_LEVELS(g, h) FIVE_LEVELS(f, g) FIVE_LEVELS(e, f)
FIVE_LEVELS(d, e) FIVE_LEVELS(c, d) FIVE_LEVELS(b, c) FIVE_LEVELS(a, b)

int main(void)
// clang-format on
{
	char line[32];

	say_ready();
	while (fgets(line, sizeof(line), stdin)) {
		printf("%.0f\n", a(strtod(line, NULL)));
		fflush(stdout);
	}
	return 0;
}
