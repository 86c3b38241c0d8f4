/*
 * swarm spin|nap|allocate THREADS ROUNDS: the threads start together, and each does that flat out.
 * swarm newborn THREADS: on one CPU, each spins briefly, and notes how long it has been queued.
 * swarm relabel: calls step() under one label and then another, and again after reading a line.
 */
#define _GNU_SOURCE 1
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>

#include "../../include/profbpf.h"
#include "workload.h"

#define FLOOD 250000
#define CALM 100
#define LONGEST_SECONDS 120

static pthread_barrier_t start;
static long rounds;

static FRAME void spin(void)
{
	SPIN(20000);
}

static FRAME void nap(void)
{
	SPIN(20000);
	usleep(1);
	KEEP_FRAME();
}

static FRAME void allocate(void)
{
	void *volatile block = malloc(32);

	free(block);
	KEEP_FRAME();
}

static FRAME void *worker(void *action)
{
	pthread_barrier_wait(&start);
	for (long i = 0; i < rounds; i++)
		((void (*)(void))action)();
	return NULL;
}

static void *newborn(void *unused)
{
	char line[80];

	prctl(PR_SET_NAME, "newborn");
	SPIN_FOR(0.001);

	FILE *file = fopen("/proc/thread-self/schedstat", "r");

	if (!file || !fgets(line, sizeof(line), file) || fclose(file))
		abort();
	note_figure("queued", strtod(strchrnul(line, ' '), NULL));
	return unused;
}

static void stay_on_one_cpu(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
}

static FRAME void step(void)
{
	allocate();
	KEEP_FRAME();
}

static void steps(long count)
{
	while (count--)
		step();
}

static int relabel(void)
{
	profbpf_tag("phase", "first");
	steps(FLOOD);
	profbpf_tag("phase", "second");
	steps(FLOOD / 10);
	say_ready();
	getchar();
	steps(CALM);
	return 0;
}

int main(int argc, char **argv)
{
	bool is_newborn = !strcmp(argv[1], "newborn");
	void (*action)(void) = *argv[1] == 's' ? spin : *argv[1] == 'n' ? nap : allocate;

	alarm(LONGEST_SECONDS);
	if (!strcmp(argv[1], "relabel"))
		return relabel();
	if (is_newborn)
		stay_on_one_cpu();

	long count = strtol(argv[2], NULL, 10);
	pthread_t *threads = calloc(count, sizeof(*threads));

	rounds = (long)seconds_argument(argc, argv, 3);
	pthread_barrier_init(&start, NULL, count + 1);
	for (long i = 0; i < count; i++)
		if (pthread_create(&threads[i], NULL, is_newborn ? newborn : worker, action))
			abort();
	say_ready();
	if (!is_newborn)
		pthread_barrier_wait(&start);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	free(threads);
	return 0;
}
