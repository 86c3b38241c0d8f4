/*
 * handlers SCENE: signal handlers that leave a leaf function in ways which its code does not show.
 * Build it with -fnon-call-exceptions.
 */
#include <csignal>
#include <cstring>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "workload.h"

enum { ROUNDS = 20, STACK_SIZE = 1 << 18 };

static long *page;
static char stacks[2][STACK_SIZE];

/* The signal comes in the middle of it. It begins with a push, as a return probe would like. */
extern "C" FRAME long load()
{
#ifdef __x86_64__
	__asm__ volatile("" ::: "rbx");
#endif
	SPIN(100);
	return *page + 1;
}

static void handle(void (*handler)(int), int flags)
{
	struct sigaction action = {};

	action.sa_handler = handler;
	action.sa_flags = flags;
	sigaction(SIGSEGV, &action, nullptr);
}

static long throwing()
{
	long caught = 0;

	handle([](int) { throw 1; }, SA_NODEFER);
	for (int i = 0; i < ROUNDS; i++) {
		try {
			load();
		} catch (int) {
			caught++;
		}
	}
	return caught;
}

/* No symbol tells that it has another stack, which lies above the thread's own. */
static void *run_below_other_stack(void *sum)
{
	stack_t above = {stacks[1], 0, STACK_SIZE};

	syscall(SYS_sigaltstack, &above, nullptr);
	for (int i = 0; i < ROUNDS; i++) {
		mprotect(page, sizeof(*page), PROT_NONE);
		*static_cast<long *>(sum) += load();
	}
	return nullptr;
}

static long on_other_stack()
{
	pthread_attr_t attributes;
	pthread_t thread;
	long sum = 0;

	handle(
		[](int) {
			mprotect(page, sizeof(*page), PROT_READ);
			load();
		},
		SA_ONSTACK);
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, stacks[0], STACK_SIZE);
	pthread_create(&thread, &attributes, run_below_other_stack, &sum);
	pthread_join(thread, nullptr);
	return sum;
}

int main(int, char **argv)
{
	page = static_cast<long *>(
		mmap(nullptr, sizeof(*page), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	printf("%ld\n", strcmp(argv[1], "throwing") ? on_other_stack() : throwing());
	return 0;
}
