/*
 * counting_threads THREADS SECONDS: each allocates flat out, and counts in a register. It waits for
 * a line before they start, and prints how many blocks they got.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "workload.h"

#define MAX_THREADS 64

static atomic_bool should_stop;
static atomic_long total;

static void *allocate(void *unused)
{
	long count = 0;

	for (; !should_stop; count++) {
		void *volatile block = malloc(48);

		free(block);
	}
	total += count;
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t threads[MAX_THREADS];
	long count = strtol(argv[1], NULL, 10) % MAX_THREADS;

	say_ready();
	getchar();
	for (long i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, allocate, NULL);
	usleep((useconds_t)(seconds_argument(argc, argv, 2) * 1e6));
	should_stop = true;
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	printf("%ld\n", total);
	return 0;
}
