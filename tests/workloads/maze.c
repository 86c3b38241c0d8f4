/*
 * A new stack, 50 frames deep, for nearly everything that it does.
 *
 *   maze spin|nap|allocate|threads ROUNDS
 *
 * Each round takes a random way through sixteen functions, and there calls `rare`. In the second
 * half, each also takes one fixed way, to `common`. Both do the same:
 *
 *   spin      use 100 µs of CPU time
 *   nap       sleep for a moment
 *   allocate  take 100 bytes. Those of every fourth round leak, and the rest live for 1,000 rounds
 *   threads   spin, but each round in a new thread
 */
#include <pthread.h>

#include "workload.h"

#define DEPTH 50
#define LIFETIME 1000

typedef void step(unsigned long way, int depth, void (*leaf)(void));

static step *const steps[16];
static char mode;
static void *volatile latest;

#define DEFINE_STEP(n)                                                              \
	static FRAME void step##n(unsigned long way, int depth, void (*leaf)(void)) \
	{                                                                           \
		way = way * 6364136223846793005UL + 1442695040888963407UL;          \
		if (depth > 1)                                                      \
			steps[way >> 60](way, depth - 1, leaf);                     \
		else                                                                \
			leaf();                                                     \
		KEEP_FRAME();                                                       \
	}
#define NAME_STEP(n) step##n,
#define EACH_STEP(X) \
	X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)

EACH_STEP(DEFINE_STEP)

static step *const steps[16] = {EACH_STEP(NAME_STEP)};

#define DEFINE_LEAF(name)                                                             \
	static FRAME void name(void)                                                  \
	{                                                                             \
		if (mode == 'a')                                                      \
			latest = malloc(100);                                         \
		else if (mode == 'n')                                                 \
			nanosleep(&(struct timespec){0, 20000}, NULL);                \
		else                                                                  \
			for (double end = cpu_seconds() + 1e-4; cpu_seconds() < end;) \
				SPIN(5000);                                           \
		KEEP_FRAME();                                                         \
	}

DEFINE_LEAF(rare)
DEFINE_LEAF(common)

static void *held[2][LIFETIME];
static long rounds;

static FRAME void *run_round(void *number)
{
	long round = *(long *)number;

	/* Volatile, so that there is one call, with one return address. */
	for (volatile int is_common = 0; is_common <= (round >= rounds / 2); is_common++) {
		void **slot = &held[is_common][round % LIFETIME];

		step0(is_common ? 0 : (round + 1) * 0x9e3779b97f4a7c15, DEPTH,
		      is_common ? common : rare);
		free(*slot);
		*slot = round % 4 ? latest : NULL;
	}
	return NULL;
}

int main(int argc, char **argv)
{
	mode = argc > 1 ? *argv[1] : 's';
	rounds = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	say_ready();
	for (long round = 0; round < rounds; round++) {
		pthread_t thread;

		if (mode != 't')
			run_round(&round);
		else if (!pthread_create(&thread, NULL, run_round, &round))
			pthread_join(thread, NULL);
	}
	for (int i = 0; i < 2 * LIFETIME; i++)
		free(held[i / LIFETIME][i % LIFETIME]);
	note_process_cpu();
	return 0;
}
