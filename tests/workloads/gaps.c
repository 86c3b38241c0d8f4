/*
 * gaps: feels what a sample costs. For each line "SECONDS" on its input it spins on the clock, 45
 * frames and 17 KB deep, and prints the median time in ns for which it was interrupted.
 *
 * The stack is a chain of functions picked at random, anew about every millisecond. With
 * -DFUNCTIONS=100000 it is a large binary whose code is all hot.
 */
#include <x86intrin.h>

#include "workload.h"

#ifndef FUNCTIONS
#define FUNCTIONS 40
#endif
#define FUNCTION_SIZE 256
#define LINKS 39 /* the other frames are _start, two of libc's, main, measure and watch_clock */
#define MAX_GAPS 100000
#define SHORTEST_GAP_TICKS 2000

#define TEXT_OF(value) #value
#define TEXT(value) TEXT_OF(value)

/* Each calls the function that its argument points at, with a pointer to the one after that. */
extern const char links[];
// clang-format off
__asm__(".text; .balign " TEXT(FUNCTION_SIZE) "; links: .rept " TEXT(FUNCTIONS) "\n"
	".cfi_startproc; sub $424, %rsp; .cfi_adjust_cfa_offset 424; movq $0, (%rsp)\n"
	"add $8, %rdi; call *-8(%rdi)\n"
	"add $424, %rsp; .cfi_adjust_cfa_offset -424; ret; .cfi_endproc\n"
	".balign " TEXT(FUNCTION_SIZE) ", 0xcc; .endr");
// clang-format on

static unsigned long long gaps[MAX_GAPS];
static size_t gap_count;

FRAME static void watch_clock(void)
{
	unsigned long long before = __rdtsc();

	for (int i = 0; i < 100000; i++) {
		unsigned long long after = __rdtsc();

		if (after - before > SHORTEST_GAP_TICKS && gap_count < MAX_GAPS)
			gaps[gap_count++] = after - before;
		before = after;
	}
}

static int compare(const void *left, const void *right)
{
	const unsigned long long *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

FRAME static double measure(double seconds)
{
	static const void *chain[LINKS + 1] = {[LINKS] = watch_clock};
	double start = seconds_on(CLOCK_MONOTONIC), now;
	unsigned long long first = __rdtsc();

	gap_count = 0;
	while ((now = seconds_on(CLOCK_MONOTONIC)) < start + seconds) {
		for (int i = 0; i < LINKS; i++)
			chain[i] = links + random() % FUNCTIONS * FUNCTION_SIZE;
		((void (*)(const void **))chain[0])(chain + 1);
	}

	double ns_per_tick = (now - start) * 1e9 / (double)(__rdtsc() - first);
	size_t middle = gap_count / 2;

	qsort(gaps, gap_count, sizeof(*gaps), compare);
	return (double)gaps[middle] * ns_per_tick;
}

int main(void)
{
	char line[32];

	say_ready();
	while (fgets(line, sizeof(line), stdin)) {
		printf("%.0f\n", measure(strtod(line, NULL)));
		fflush(stdout);
	}
	return 0;
}
