/* shapes SHAPE SECONDS [N]: spends its time in a stack of a given shape. */
#define _GNU_SOURCE 1
#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "workload.h"

#ifdef __x86_64__
#include "shapes_x86_64.h"
#else
#include "shapes_arm64.h"
#endif

static double seconds;
static long number;

void leaf(void); /* global, for the assembly */

FRAME void leaf(void)
{
	SPIN_FOR(seconds); /* line: leaf */
}

FRAME static void recurse(long depth)
{
	if (depth > 1)
		recurse(depth - 1);
	else
		leaf();
	KEEP_FRAME();
}

FRAME static void deep(void)
{
	recurse(number);
	KEEP_FRAME();
}

FRAME static void handler(int signal_number)
{
	leaf();
	KEEP_FRAME();
}

FRAME static void interrupted(int flags)
{
	static char alternate[1 << 16];

	sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof(alternate)}, NULL);
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
	kill(getpid(), SIGUSR1);
	KEEP_FRAME();
}

FRAME static void in_handler(void)
{
	interrupted(0);
	KEEP_FRAME();
}

FRAME static void on_alternate_stack(void)
{
	interrupted(SA_ONSTACK);
	KEEP_FRAME();
}

/* Its pages are never touched, so they are not in memory. */
FRAME static void untouched_array(void)
{
	char array[100000];

	__asm__ volatile("" : : "r"(array));
	leaf();
	KEEP_FRAME();
}

FRAME static void sized_at_run_time(void)
{
	__asm__ volatile("" : : "r"(alloca(number)));
	leaf();
	KEEP_FRAME();
}

/* With both, gcc finds the CFA through a pointer that it saves in the frame. */
FRAME static void realigned(void)
{
	char aligned[64] __attribute__((aligned(256)));

	__asm__ volatile("" : : "r"(aligned), "r"(alloca(number)));
	leaf();
	KEEP_FRAME();
}

/* The call is its last instruction, so the return address is not in it. */
FRAME __attribute__((noreturn)) static void finish(void)
{
	leaf();
	exit(0);
}

FRAME static void never_returns(void)
{
	finish();
}

FRAME static void generated_code(void)
{
	static const char code[] = CALLING_CODE;
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(page, code, sizeof(code));
	mprotect(page, 4096, PROT_READ | PROT_EXEC);
	__builtin___clear_cache(page, (char *)page + sizeof(code));
	((void (*)(void (*)(void)))page)(leaf);
	KEEP_FRAME();
}

FRAME static void in_kernel(void)
{
	static char buffer[1 << 20];
	int zeros = open("/dev/zero", O_RDONLY);

	for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
		if (read(zeros, buffer, sizeof(buffer)) < 0)
			abort();
}

FRAME static void in_vdso(void)
{
	for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
		for (int i = 0; i < 10000; i++)
			seconds_on(CLOCK_MONOTONIC_COARSE);
}

static void exit_at_once(int signal_number)
{
	_exit(0);
}

/* A CPU hardly ever stops on a stub's one jump, so this makes the stub jump to itself. */
FRAME static void through_plt(void)
{
	long microseconds = (long)(seconds * 1e6);
	struct itimerval timer = {.it_value = {microseconds / 1000000, microseconds % 1000000}};
	char *stub, *slot = find_stub(&stub);

	mprotect(slot - (long)slot % 4096, 4096, PROT_READ | PROT_WRITE);
	memcpy(slot, &stub, sizeof(stub));
	signal(SIGVTALRM, exit_at_once);
	setitimer(ITIMER_VIRTUAL, &timer, NULL);
	pthread_testcancel();
	KEEP_FRAME();
}

static inline __attribute__((always_inline)) void inner_inline(void)
{
	leaf(); /* line: inner_inline */
	KEEP_FRAME();
}

static inline __attribute__((always_inline)) void outer_inline(void)
{
	inner_inline(); /* line: outer_inline */
}

FRAME static void inlined(void)
{
	outer_inline(); /* line: inlined */
}

FRAME static void *worker(void *unused)
{
	leaf();
	return NULL;
}

/* N threads, one after another, share the time. */
FRAME static void brief_threads(void)
{
	pthread_t thread;

	seconds /= (double)number;
	for (long i = 0; i < number; i++) {
		pthread_create(&thread, NULL, worker, NULL);
		pthread_join(thread, NULL);
	}
	note_process_cpu();
}

FRAME static void *sleeper(void *unused)
{
	pause();
	return NULL;
}

FRAME static void many_threads(void)
{
	pthread_t thread;

	for (long i = 0; i < number; i++)
		if (pthread_create(&thread, NULL, sleeper, NULL))
			abort();
	say_ready();
	number = 100;
	brief_threads();
	KEEP_FRAME();
}

FRAME static void *survivor(void *unused)
{
	pthread_setname_np(pthread_self(), "survivor");
	usleep(50000);
	say_ready();
	return worker(NULL);
}

FRAME static void first_thread_exits(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, survivor, NULL);
	pthread_exit(NULL);
}

FRAME static void *replace_program(void *unused)
{
	char text[32];

	snprintf(text, sizeof(text), "%f", seconds);
	leaf();
	execl(getenv("NEXT_PROGRAM") ?: "", "next", text, NULL);
	abort();
}

FRAME static void exec_from_thread(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, replace_program, NULL);
	pause();
}

FRAME static void in_child(void)
{
	leaf();
	_exit(0);
}

FRAME static void forks(void)
{
	seconds /= (double)number;
	for (long i = 0; i < number; i++) {
		if (!fork())
			in_child();
		wait(NULL);
	}
}

/* Far more mappings at once than the kernel's buffer for them holds. */
FRAME static void maps_in_a_storm(void)
{
	for (long i = 0; i < number; i++)
		munmap(mmap(NULL, 4096, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
	say_ready();
	leaf();
	KEEP_FRAME();
}

#define SHAPE(function)                \
	{                              \
#function, function, 0 \
	}
#define SHAPE_THAT_SAYS_READY(function) \
	{                               \
#function, function, 1  \
	}

static const struct {
	const char *name;
	void (*run)(void);
	int says_ready;
} shapes[] = {
	SHAPE(leaf),
	SHAPE(deep),
	SHAPE(in_handler),
	SHAPE(on_alternate_stack),
	SHAPE(untouched_array),
	SHAPE(sized_at_run_time),
	SHAPE(realigned),
	SHAPE(never_returns),
	SHAPE(cfa_in_register),
	SHAPE(cfa_on_stack),
	SHAPE(hopeless),
	SHAPE(generated_code),
	SHAPE(in_kernel),
	SHAPE(in_vdso),
	SHAPE(through_plt),
	SHAPE(inlined),
	SHAPE(brief_threads),
	SHAPE(exec_from_thread),
	SHAPE(forks),
	SHAPE_THAT_SAYS_READY(many_threads),
	SHAPE_THAT_SAYS_READY(first_thread_exits),
	SHAPE_THAT_SAYS_READY(maps_in_a_storm),
};

int main(int argc, char **argv)
{
	seconds = seconds_argument(argc, argv, 2);
	number = argc > 3 ? strtol(argv[3], NULL, 10) : 100;
	for (size_t i = 0; i < sizeof(shapes) / sizeof(*shapes) && argc > 1; i++) {
		if (strcmp(argv[1], shapes[i].name) != 0)
			continue;
		if (!shapes[i].says_ready)
			say_ready();
		await_release();
		shapes[i].run();
		return 0;
	}
	return 2;
}
