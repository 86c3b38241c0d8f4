/*
 * digest: for each line that it reads, two threads do the same work, which hits every kind of
 * probe, and it prints what they came to. Any harm that a probe does changes that.
 */
#include <pthread.h>
#include <stdint.h>
#include <string.h>

#include "../../include/profbpf.h"
#include "workload.h"

#define STEPS 2000

FRAME static uint64_t stir(uint64_t sum, uint64_t word)
{
	return (sum ^ word) * 0x100000001b3 + (sum >> 29);
}

FRAME static uint64_t descend(uint64_t sum, int depth)
{
	return depth ? stir(descend(sum + 1, depth - 1), depth) : sum;
}

FRAME static uint64_t step(uint64_t sum)
{
	size_t count = 1 + sum % 50;
	uint64_t *volatile words = calloc(count, sizeof(*words));

	PROFBPF_ZONE("step");
	PROFBPF_CORO_CREATED(&count, "step");
	PROFBPF_CORO_RUNNING(&count);
	words[count - 1] = descend(sum, 2);
	sum = stir(words[0], words[count - 1]);
	free(words);
	PROFBPF_CORO_COMPLETED(&count);
	return sum;
}

static void *work(void *sum)
{
	profbpf_tag("job", "digest");
	for (int i = 0; i < STEPS; i++)
		*(uint64_t *)sum = step(*(uint64_t *)sum + i);
	profbpf_untag("job");
	return NULL;
}

int main(void)
{
	say_ready();
	while (getchar() != EOF) {
		uint64_t own = 1, others = 2;
		pthread_t other;

		pthread_create(&other, NULL, work, &others);
		work(&own);
		pthread_join(other, NULL);
		printf("%llx\n", (unsigned long long)(own ^ others));
		fflush(stdout);
	}
	return 0;
}
