/*
 * crowded THREADS ROUNDS: in each round each thread calls work() once, which is a zone and makes an
 * allocation, within a coroutine that runs twice. The threads start together and do nothing else,
 * so they preempt one another inside the probes. Each begins with a zone whose name has yet to be
 * read from its file, so they sleep in there too.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../include/profbpf.h"
#include "workload.h"

#define PAGE 4096

static pthread_barrier_t start;
static long rounds;
static const char *cold_name;

static FRAME void work(long size)
{
	PROFBPF_ZONE("work");
	void *volatile block = malloc(size);

	free(block);
}

/* $COLD_FILE can name a disk, on which the wait is a real one. */
static const char *map_cold_name(void)
{
	static const char page[PAGE] = "cold";
	int file = open(getenv("COLD_FILE") ?: "cold", O_RDWR | O_CREAT, 0600);

	if (write(file, page, PAGE) != PAGE || fsync(file) ||
	    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED))
		abort();
	return mmap(NULL, PAGE, PROT_READ, MAP_SHARED, file, 0);
}

static void *run(void *number)
{
	long id = (long)number;

	pthread_barrier_wait(&start);
	{
		PROFBPF_ZONE(cold_name);
	}
	for (long i = 0; i < rounds; i++) {
		PROFBPF_CORO_CREATED(id, "job");
		PROFBPF_CORO_RUNNING(id);
		PROFBPF_CORO_PAUSED(id);
		PROFBPF_CORO_RUNNING(id);
		work(16 * id);
		PROFBPF_CORO_COMPLETED(id);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	long count = strtol(argv[1], NULL, 10);
	pthread_t *threads = calloc(count, sizeof(*threads));

	rounds = strtol(argv[2], NULL, 10);
	cold_name = map_cold_name();
	pthread_barrier_init(&start, NULL, count);
	for (long i = 0; i < count; i++)
		if (pthread_create(&threads[i], NULL, run, (void *)(i + 1)))
			abort();
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	free(threads);
	return 0;
}
