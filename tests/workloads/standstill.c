/* Threads that stay where they are: three on a condition, one in a read, and one on a CPU. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))
#define WAITERS 3

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static volatile int waiters, reader, spins;

KEPT static void *await_work(void *unused)
{
	pthread_mutex_lock(&lock);
	waiters++;
	while (waiters)
		pthread_cond_wait(&never, &lock); /* awaits work */
	return NULL;
}

KEPT static void *read_request(void *unused)
{
	int ends[2];
	char byte;

	pthread_setname_np(pthread_self(), "reader\033[2J");
	reader = gettid();
	if (!pipe(ends))
		while (read(ends[0], &byte, 1))
			;
	return NULL;
}

KEPT static void *spin(void *unused)
{
	for (;;)
		spins = 1;
	return NULL;
}

int main(void)
{
	pthread_t thread;

	for (int i = 0; i < WAITERS; i++)
		pthread_create(&thread, NULL, await_work, NULL);
	pthread_create(&thread, NULL, read_request, NULL);
	pthread_create(&thread, NULL, spin, NULL);
	while (waiters < WAITERS || !reader || !spins)
		usleep(1000);
	puts("ready");
	fflush(stdout);
	sleep(120);
	return 0;
}
