/* calls SCENE [N]: calls whose number and length are known. It prints what it has worked out. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "../../include/profbpf.h"
#include "workload.h"

/* Without `used`, clang would leave out calls and arguments. */
#define TRACED FRAME __attribute__((used))

static long count, sum;

static void nap(long milliseconds)
{
	usleep(milliseconds * 1000);
}

static TRACED long tiny(long value)
{
	return value * 3 + 1;
}

static TRACED long branchy(long value)
{
	if (value % 3 == 0)
		return value / 3;
	sum += tiny(value);
	return value & 4 ? sum : -1;
}

static TRACED void inner(long milliseconds)
{
	MEASURE("in inner", nap(milliseconds));
	KEEP_FRAME();
}

static TRACED void outer(long milliseconds)
{
	MEASURE("in outer", nap(10));
	MEASURE("inner", inner(milliseconds));
	MEASURE("inner", inner(5));
	KEEP_FRAME();
}

static TRACED void rare_path(void)
{
	profbpf_tag("route", "/rare");
	MEASURE("outer", outer(80));
	profbpf_untag("route");
}

static void counting(void)
{
	for (long i = 0; i < count; i++)
		sum += branchy(i);
}

static void timing(void)
{
	for (long i = 0; i < count; i++)
		if (i == count / 2)
			rare_path();
		else
			MEASURE("outer", outer(5));
}

static TRACED long descend(long depth)
{
	long below = depth ? descend(depth - 1) : (nap(50), 0);

	KEEP_FRAME();
	return below + 1;
}

static void recursion(void)
{
	MEASURE("descend", sum = descend(count - 1));
}

static TRACED bool is_odd(long value);

static TRACED bool is_even(long value)
{
	return !value || is_odd(value - 1);
}

static TRACED bool is_odd(long value)
{
	return value && is_even(value - 1);
}

static TRACED int tail_to_libc(long milliseconds)
{
	return usleep(milliseconds * 1000);
}

static void (*volatile chosen)(long) = inner;

static TRACED void tail_by_pointer(long milliseconds)
{
	chosen(milliseconds);
}

static TRACED void tail_to_own(long milliseconds)
{
	inner(milliseconds + 1);
}

static void tails(void)
{
	static void (*volatile through_pointer)(long) = tail_by_pointer;

	for (int i = 0; i < 4; i++) {
		sum += is_even(count);
		MEASURE("tail_to_libc", sum += tail_to_libc(10));
		MEASURE("tail_to_own", tail_to_own(9));
		MEASURE("tail_by_pointer", tail_by_pointer(10));
		MEASURE("tail_by_pointer", through_pointer(10));
		nap(50);
	}
}

static jmp_buf escape;

static TRACED void jump_out(long value)
{
	nap(2);
	if (value % 2)
		longjmp(escape, 1);
	KEEP_FRAME();
}

static TRACED void jumped_over(long value)
{
	jump_out(value);
	KEEP_FRAME();
}

static TRACED void jump_target(long value)
{
	if (setjmp(escape))
		sum++;
	else
		jumped_over(value);
	nap(30);
	KEEP_FRAME();
}

static void jumps(void)
{
	for (long i = 0; i < count; i++)
		MEASURE("jump_target", jump_target(i));
}

/* musl has no swapcontext. */
#ifdef SWITCHES_STACKS
#define FIBERS 3
#define FIBER_STACK 262144

static ucontext_t scheduler, fibers[FIBERS];

static TRACED void fiber_yield(long fiber)
{
	swapcontext(&fibers[fiber], &scheduler);
	KEEP_FRAME();
}

static TRACED void fiber_step(long fiber)
{
	sum += tiny(fiber);
	fiber_yield(fiber);
	KEEP_FRAME();
}

static TRACED void fiber_main(int fiber)
{
	for (long i = 0; i < count; i++)
		fiber_step(fiber);
}

static TRACED void fiber_round(void)
{
	for (int i = 0; i < FIBERS; i++)
		swapcontext(&scheduler, &fibers[i]);
	nap(10);
	KEEP_FRAME();
}

static void switching(void)
{
	static char stacks[FIBERS][FIBER_STACK];

	for (int i = 0; i < FIBERS; i++) {
		getcontext(&fibers[i]);
		fibers[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = FIBER_STACK};
		fibers[i].uc_link = &scheduler;
		makecontext(&fibers[i], (void (*)(void))fiber_main, 1, i);
	}
	for (long i = 0; i <= count; i++)
		fiber_round();
}

static void on_signal(int number)
{
	sum += tiny(number);
}

static TRACED void interrupted(void)
{
	raise(SIGUSR2);
	inner(5);
	KEEP_FRAME();
}

static void signals(void)
{
	char above_the_calls[65536];

	sigaltstack(&(stack_t){.ss_sp = above_the_calls, .ss_size = sizeof(above_the_calls)}, NULL);
	sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK},
		  NULL);
	for (long i = 0; i < count; i++)
		interrupted();
	sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
}
#endif

static TRACED void never_returns(void)
{
	nap(20);
	pthread_exit(NULL);
}

static void *run_thread(void *unused)
{
	for (long i = 0; i < count; i++)
		tiny(i);
	never_returns();
	return unused;
}

static void threads(void)
{
	pthread_t started[4];

	for (int i = 0; i < 4; i++)
		pthread_create(&started[i], NULL, run_thread, NULL);
	for (int i = 0; i < 4; i++)
		pthread_join(started[i], NULL);
}

/* What comes later is probed a moment after it has come. */
static void late(void)
{
	long grace = count;

	if (!fork()) {
		nap(grace);
		for (long i = 0; i < 100; i++)
			tiny(i);
		_exit(0);
	}
	wait(NULL);

	double (*cube_root)(double) =
		(double (*)(double))dlsym(dlopen("libm.so.6", RTLD_NOW), "cbrt");

	nap(grace);
	for (long i = 0; i < 70; i++)
		sum += (long)cube_root((double)i);
}

enum colour { RED, GREEN = 7 };

struct large {
	long parts[4];
};

static TRACED int typed(int negative, const char *text, enum colour colour, bool flag, char letter,
			unsigned short small, long seventh)
{
	sum += (text ? text[0] : 0) + colour + flag + letter + small + seventh;
	return negative * 2;
}

static TRACED const char *mixed(double ratio, struct large large, long after)
{
	sum += (long)ratio + large.parts[2] + after;
	return "done";
}

static void statements(void)
{
	char lengthy[400] = {0};

	typed(-5, "a \"quoted\"\n<line> \xc3\xa9\xff\x1b", GREEN, true, 'x', 65535, 77);
	typed(1, NULL, 3, false, '\n', 0, -1);
	typed(0, memset(lengthy, 'y', sizeof(lengthy) - 1), RED, false, '\'', 0, 0);
	mixed(1.5, (struct large){{1, 2, 3, 4}}, 42);
}

static TRACED void burns(void)
{
	SPIN_FOR(0.05);
	nap(50);
}

static TRACED void touches(size_t size)
{
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(memory, size, MADV_NOHUGEPAGE);
	memset(memory, 1, size);
	KEEP_FRAME();
}

static TRACED void copies(void)
{
	char data[1000];
	int zeros = open("/dev/zero", O_RDWR);

	sum += read(zeros, data, 1000) + write(zeros, data, 300);
	close(zeros);
}

static TRACED void spawns(void)
{
	if (!fork()) {
		SPIN_FOR(0.1);
		_exit(0);
	}
	wait(NULL);
	KEEP_FRAME();
}

static void counters(void)
{
	burns();
	touches(32 << 20);
	copies();
	spawns();
}

static TRACED void open_gate(void)
{
	KEEP_FRAME();
}

static TRACED void close_gate(void)
{
	KEEP_FRAME();
}

static TRACED void warm_up(void)
{
	SPIN_FOR(0.2);
}

static void behind_the_gate(void)
{
	for (long i = 0; i < 7; i++)
		outer(5);
}

static void gated(void)
{
	counting();
	warm_up();
	MEASURE("gate", open_gate(), behind_the_gate(), close_gate());
	MEASURE("outer after the gate", outer(5));
	warm_up();
}

static TRACED void numbered(long number)
{
	sum += number;
}

/* N calls a second. It notes each time that one is later than any before. */
static void steady(void)
{
	double began = wall_seconds(), latest = 0;

	say_ready();
	for (long made = 0;;) {
		double due = began + (double)made / (double)count;

		while (wall_seconds() < due)
			nap(1);
		numbered(made++);
		if (wall_seconds() - due > latest)
			note_measured("late", latest = wall_seconds() - due);
	}
}

static TRACED void works(void)
{
#ifdef __x86_64__
	__asm__ volatile("" ::: "rbx"); /* so it begins with a push */
#endif
	SPIN(3000);
}

static void working(void)
{
	for (long i = 0; i < count; i++)
		works();
}

static TRACED void stalls(void)
{
	say_ready();
	nap(count);
	KEEP_FRAME();
}

static void stalling(void)
{
	for (;;)
		MEASURE("stalls", stalls());
}

int main(int argc, char **argv)
{
#define SCENE(name)         \
	{                   \
#name, name \
	}
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = {
		SCENE(counting),  SCENE(timing),  SCENE(recursion),  SCENE(tails),    SCENE(jumps),
		SCENE(threads),	  SCENE(late),	  SCENE(statements), SCENE(counters), SCENE(gated),
		SCENE(steady),	  SCENE(working), SCENE(stalling),
#ifdef SWITCHES_STACKS
		SCENE(switching), SCENE(signals),
#endif
	};

	count = argc > 2 ? strtol(argv[2], NULL, 10) : 1;
	for (size_t i = 0; i < sizeof(scenes) / sizeof(*scenes); i++)
		if (!strcmp(argv[1], scenes[i].name))
			scenes[i].play();
	printf("%ld\n", sum);
	return 0;
}
