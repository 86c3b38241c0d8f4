/*
 * blocks SCENE [COUNT]: allocations with known answers, a function for each case. With
 * WAIT_FOR_INPUT set, it says that it is ready and waits for a line.
 */
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../include/profbpf.h"
#include "workload.h"

#define PAGE ((size_t)4096)
#define MEGABYTE ((size_t)1 << 20)
#define KEPT 4096

static volatile size_t too_much = SIZE_MAX / 2, nothing;
static void *volatile kept[KEPT];
static long count;

/* The compiler may drop an allocation that it sees to be unused. */
static inline void *used(void *block)
{
	__asm__ volatile("" : "+r"(block) : : "memory");
	return block;
}

// NOLINTBEGIN(clang-analyzer-unix.*, clang-analyzer-optin.*): leaks and faults are the point
FRAME static void plain(void)
{
	for (int i = 0; i < 1000; i++)
		free(used(malloc(100)));
}

FRAME static void zeroed(void)
{
	for (int i = 0; i < 10; i++)
		kept[i] = calloc(30, 7);
}

FRAME static void aligned(void)
{
	void *block = NULL;

	free(used(aligned_alloc(64, 128)));
	free(used(memalign(256, 1000)));
	if (!posix_memalign(&block, PAGE, 50))
		kept[20] = block;
}

FRAME static void large(void)
{
	free(used(malloc(64 * MEGABYTE)));
	KEEP_FRAME();
}

/* Five allocations of 1,000,271 bytes, of which none is left. */
FRAME static void resized(void)
{
	void *block = used(realloc(used(NULL), 100));

	block = used(realloc(block, 101));
	block = used(realloc(block, 1000000));
	if (used(realloc(block, too_much)) || used(reallocarray(block, too_much, 4)))
		abort();
	block = used(reallocarray(block, 5, 10));
	free(used(realloc(block, 20)));
	KEEP_FRAME();
}

/* Some allocators free it, and some give a block of no bytes. */
FRAME static void emptied(void)
{
	free(used(realloc(used(malloc(77)), nothing)));
	KEEP_FRAME();
}

FRAME static void failing(void)
{
	void *block = &block;

	if (used(malloc(too_much)) || used(calloc(too_much, 4)) ||
	    posix_memalign(&block, 3 + nothing, 8) != EINVAL)
		abort();
	free(used(NULL));
	KEEP_FRAME();
}

FRAME static void copied(void)
{
	free(used(strdup(used("eleven long"))));
	KEEP_FRAME();
}

static void *free_theirs(void *unused)
{
	for (int i = 100; i < 200; i++)
		free(kept[i]);
	return NULL;
}

FRAME static void handed_over(void)
{
	profbpf_tag("route", "/handed");
	for (int i = 100; i < 200; i++)
		kept[i] = malloc(48);
	profbpf_untag("route");
}

static void run_thread(void *(*function)(void *))
{
	pthread_t thread;

	pthread_create(&thread, NULL, function, NULL);
	pthread_join(thread, NULL);
}

FRAME static void *map_pages(size_t pages)
{
	return used(mmap(NULL, pages * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

/* map_pages is left with 7 pages of one mapping, and this with 30. */
FRAME static void mapped(void)
{
	char *holed = map_pages(10);

	munmap(holed + 2 * PAGE, 3 * PAGE);
	munmap(map_pages(5), 5 * PAGE);
	kept[30] = mremap(map_pages(3), 3 * PAGE, 30 * PAGE, MREMAP_MAYMOVE);
	kept[31] = mmap(NULL, too_much, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

FRAME static void pooled(void)
{
	static char arena[PAGE];

	for (size_t i = 0; i < 8; i++)
		PROFBPF_ALLOC(arena + 16 * (i % 4), 16, i < 4 ? "frames" : "nodes");
	PROFBPF_FREE(arena, "nodes");
	PROFBPF_DISCARD("frames");
}

static void play_cases(void)
{
	plain();
	zeroed();
	aligned();
	large();
	resized();
	emptied();
	failing();
	copied();
	handed_over();
	run_thread(free_theirs);
	mapped();
	pooled();
	free(kept[KEPT - 1]);
}

FRAME static void *leaky(void)
{
	return used(malloc(1000));
}

FRAME static void *table(void)
{
	return used(malloc(100000));
}

FRAME static void *queued(void)
{
	return used(malloc(2000));
}

FRAME static void *cached(void)
{
	return used(malloc(3000));
}

FRAME static void spike(void)
{
	free(used(malloc(10 * MEGABYTE)));
	KEEP_FRAME();
}

static void play_leak(void)
{
	for (int i = 0; i < 20; i++)
		table();
	for (int i = 0; i < 100; i++)
		kept[100 + i] = cached();
	for (int i = 0; i < 300; i++) {
		leaky();
		free(kept[i % 10]);
		kept[i % 10] = queued();
		free(kept[100 + i * i % 100]);
		kept[100 + i * i % 100] = cached();
		if (i == 100)
			spike();
		usleep(1000);
	}
}

#define CALLER(name, callee)         \
	FRAME static void name(void) \
	{                            \
		callee();            \
		KEEP_FRAME();        \
	}

FRAME static void churn(void)
{
	for (long i = 0; i < count; i++)
		free(used(malloc(64)));
}

CALLER(third, churn)
CALLER(second, third)

/* Prints the ns for a pair, with seven frames on the stack. */
static inline void time_churn(void)
{
	double began = seconds_on(CLOCK_MONOTONIC);

	second();
	printf("%f\n", (seconds_on(CLOCK_MONOTONIC) - began) * 1e9 / (double)count);
}

/* Both threads use the same few blocks, which change hands and move all the time. */
FRAME static void *swap(void *unused)
{
	for (long i = 0; i < count; i++) {
		void *block =
			__atomic_exchange_n(&kept[i % 4], malloc(2000 + i % 64), __ATOMIC_SEQ_CST);

		free(i % 3 ? block : used(realloc(block, 5000)));
	}
	return NULL;
}

static void play_threads(void)
{
	pthread_t other;

	pthread_create(&other, NULL, swap, NULL);
	swap(NULL);
	pthread_join(other, NULL);
	say_ready();
}

FRAME static void hoard(void)
{
	for (long i = 0; i < count; i++)
		used(malloc(16));
}

FRAME static void small_ones(void)
{
	free(used(malloc(100)));
	KEEP_FRAME();
}

FRAME static void kept_ones(void)
{
	used(realloc(used(malloc(1)), 299));
}

/* In bytes, 1 to 3. */
static void play_shares(void)
{
	for (long i = 0; i < count; i++) {
		small_ones();
		kept_ones();
	}
}

FRAME static void steady(void)
{
	for (long i = 0; i < count; i++) {
		SPIN(20000);
		free(used(malloc(1000)));
	}
}

/* With huge pages it is more than was touched. */
static void note_resident(const char *name, char *block, size_t size)
{
	static unsigned char is_resident[500 * MEGABYTE / PAGE];
	size_t pages = 0;

	if (mincore(block - (uintptr_t)block % PAGE, size, is_resident))
		abort();
	for (size_t i = 0; i < size / PAGE; i++)
		pages += is_resident[i] & 1;
	note_figure(name, (double)(pages * PAGE));
}

FRAME static void *touched(void)
{
	return used(memset(used(malloc(60 * MEGABYTE)), 1, 60 * MEGABYTE));
}

FRAME static void *touched_in_part(void)
{
	return used(memset(used(malloc(500 * MEGABYTE)), 1, 20 * MEGABYTE));
}

FRAME static void before_fork(void)
{
	kept[0] = malloc(1111);
}

FRAME static void in_child(void)
{
	kept[1] = malloc(2222);
}

static void play_fork(const char *program)
{
	before_fork();
	if (!fork()) {
		usleep(500000);
		free(kept[0]);
		in_child();
		_exit(0);
	}
	wait(NULL);
	execl(program, program, "cases", NULL);
}

FRAME static void twice(void)
{
	static char arena[64];

	PROFBPF_ALLOC(arena, 32, "faulty");
	PROFBPF_ALLOC(arena + 16, 32, "faulty");
	kept[0] = malloc(40);
	free(kept[0]);
	free(kept[0]);
	KEEP_FRAME();
}

FRAME static void *xmalloc(size_t size)
{
	return used(malloc(size));
}

FRAME static void wrapped(void)
{
	kept[0] = xmalloc(33);
}
// NOLINTEND(clang-analyzer-unix.*, clang-analyzer-optin.*)

int main(int argc, char **argv)
{
	count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	if (getenv("WAIT_FOR_INPUT")) {
		kept[KEPT - 1] = malloc(1);
		say_ready();
		getchar();
	}
	if (!strcmp(argv[1], "cases")) {
		play_cases();
	} else if (!strcmp(argv[1], "leak")) {
		play_leak();
	} else if (!strcmp(argv[1], "churn")) {
		time_churn();
	} else if (!strcmp(argv[1], "threads")) {
		play_threads();
	} else if (!strcmp(argv[1], "hoard")) {
		hoard();
		say_ready();
	} else if (!strcmp(argv[1], "shares")) {
		play_shares();
	} else if (!strcmp(argv[1], "steady")) {
		steady();
	} else if (!strcmp(argv[1], "touch")) {
		note_resident("touched", touched(), 60 * MEGABYTE);
		note_resident("touched_in_part", touched_in_part(), 500 * MEGABYTE);
	} else if (!strcmp(argv[1], "wrapped")) {
		wrapped();
	} else if (!strcmp(argv[1], "fork")) {
		play_fork(argv[0]);
	} else {
		twice();
	}
}
