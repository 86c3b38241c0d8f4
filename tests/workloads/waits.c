/* waits SCENE SECONDS [COUNT]: threads that wait for known times, in known places. */
#define _GNU_SOURCE 1
#include <arpa/inet.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "workload.h"

static double seconds;
static long count;
static int channel[2], replies[2];

static pthread_t start_thread(const char *name, void *(*run)(void *))
{
	pthread_attr_t small;
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 128 << 10);
	if (pthread_create(&thread, &small, run, NULL))
		abort();
	pthread_setname_np(thread, name);
	return thread;
}

static void pass_byte(int fd)
{
	if (write(fd, "", 1) != 1)
		abort();
}

static void await_byte(int fd)
{
	char byte;

	if (read(fd, &byte, 1) != 1)
		abort();
}

struct spent {
	double wall, cpu;
};

/*
 * Each adds up how long it really took, as a sleep always takes a little longer than asked. The CPU
 * time covers more than the wall time, so all of their difference was off the CPU.
 */
#define SLEEPER(name, microseconds)                                \
	static struct spent in_##name;                             \
	static FRAME void name(void)                               \
	{                                                          \
		double cpu = cpu_seconds(), wall = wall_seconds(); \
                                                                   \
		usleep(microseconds);                              \
		in_##name.wall += wall_seconds() - wall;           \
		in_##name.cpu += cpu_seconds() - cpu;              \
	}

#define LONG_NAP 0.03

SLEEPER(long_nap, LONG_NAP * 1e6)
SLEEPER(short_nap, 10000)
SLEEPER(blink, 1)

static FRAME void work(void)
{
	SPIN_FOR(0.01);
}

/* A function may wait for a CPU before its first look at the clock, or after its last. */
#define TIMED_FROM_OUTSIDE(call)                \
	({                                      \
		double began_ = wall_seconds(); \
		call;                           \
		wall_seconds() - began_;        \
	})

static double queued_seconds(pid_t thread)
{
	char path[64], line[80];

	snprintf(path, sizeof(path), "/proc/self/task/%d/schedstat", thread);

	FILE *file = fopen(path, "r");

	if (!file || !fgets(line, sizeof(line), file) || fclose(file))
		abort();
	return strtod(strchrnul(line, ' '), NULL) / 1e9;
}

static long count_blocks(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

/* A round takes 50 ms, if nothing else runs. */
static FRAME void naps(void)
{
	long rounds = (long)(seconds * 20 + 0.5);
	double around_long_nap = 0, around_short_nap = 0, blocked = 0;
	long blocks = 0;

	say_ready();
	for (long i = 0; i < rounds; i++) {
		double before = in_long_nap.wall - in_long_nap.cpu - queued_seconds(gettid());

		blocks -= count_blocks();
		around_long_nap += TIMED_FROM_OUTSIDE(long_nap());
		blocks += count_blocks();

		/* A thread that loses its CPU once its timer is set blocks for less, or never. */
		double asleep =
			in_long_nap.wall - in_long_nap.cpu - queued_seconds(gettid()) - before;

		blocked += asleep < LONG_NAP ? asleep : LONG_NAP;
		around_short_nap += TIMED_FROM_OUTSIDE(short_nap());
		work();
	}
	note_figure("long_nap.blocks", (double)blocks);
	note_measured("long_nap.blocked", blocked);
	note_measured("long_nap.around", around_long_nap);
	note_measured("short_nap.around", around_short_nap);
	note_measured("long_nap", in_long_nap.wall);
	note_measured("long_nap.cpu", in_long_nap.cpu);
	note_measured("short_nap", in_short_nap.wall);
	note_measured("short_nap.cpu", in_short_nap.cpu);
}

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;

static FRAME void wait_for_lock(int depth)
{
	volatile char room[512];

	room[0] = 0;
	if (depth)
		wait_for_lock(depth - 1);
	else
		pthread_mutex_lock(&held);
	room[1] = room[0];
}

static FRAME void *stuck_on_lock(void *unused)
{
	wait_for_lock(40);
	KEEP_FRAME();
	return NULL;
}

static FRAME void *stuck_on_pipe(void *unused)
{
	await_byte(channel[0]);
	KEEP_FRAME();
	return NULL;
}

/* Nothing runs after the line is printed. */
static FRAME void hung(void)
{
	pthread_mutex_lock(&held);
	for (long i = 0; i < count; i++)
		start_thread("locker", stuck_on_lock);
	start_thread("reader", stuck_on_pipe);
	MEASURE("hung", usleep(200000), say_ready(), usleep((useconds_t)(seconds * 1e6)));
	KEEP_FRAME();
}

static FRAME void *consume(void *unused)
{
	for (;;)
		await_byte(channel[0]);
}

static FRAME void produce(void)
{
	start_thread("consumer", consume);
	pthread_setname_np(pthread_self(), "producer");
	say_ready();
	for (long i = 0; i < (long)(seconds * 100); i++) {
		short_nap();
		pass_byte(channel[1]);
	}
	short_nap();
}

static FRAME void over_loopback(void)
{
	struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof(address);

	channel[0] = socket(AF_INET, SOCK_DGRAM, 0);
	channel[1] = socket(AF_INET, SOCK_DGRAM, 0);
	if (bind(channel[0], (void *)&address, size) ||
	    getsockname(channel[0], (void *)&address, &size) ||
	    connect(channel[1], (void *)&address, size))
		abort();
	produce();
}

static FRAME void *compete(void *unused)
{
	for (;;)
		SPIN(100000);
}

/* COUNT threads that always want to run, on one CPU. */
static FRAME void crowd(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
	for (long i = 0; i < count; i++)
		start_thread("rival", compete);
	say_ready();
	usleep((useconds_t)(seconds * 1e6));
	KEEP_FRAME();
}

static FRAME void *echo(void *unused)
{
	for (;;) {
		await_byte(channel[0]);
		pass_byte(replies[1]);
	}
}

static FRAME void *chatter(void *unused)
{
	for (;;) {
		pass_byte(channel[1]);
		await_byte(replies[0]);
	}
}

/* Prints the time that it takes to wake a thread and switch to it. */
static FRAME void rally(void)
{
	double began = wall_seconds();
	long switches = 0;

	start_thread("echo", echo);
	for (; wall_seconds() < began + seconds; switches += 2) {
		pass_byte(channel[1]);
		await_byte(replies[0]);
	}
	printf("%g\n", (wall_seconds() - began) / (double)switches);
}

static _Atomic pid_t blinker;

static FRAME void *blinking(void *unused)
{
	blinker = gettid();
	for (;;)
		blink();
}

/* The naps again, beside tens of thousands of short waits a second. */
static FRAME void storm(void)
{
	const char *names[] = {"echo", "chatter", "blinker"};
	pthread_t threads[] = {start_thread(names[0], echo), start_thread(names[1], chatter),
			       start_thread(names[2], blinking)};
	double began = wall_seconds();

	naps();
	for (int i = 0; i < 3; i++) {
		clockid_t clock;

		pthread_getcpuclockid(threads[i], &clock);
		note_measured(names[i], seconds_on(clock));
	}
	note_measured("blinker.queued", queued_seconds(blinker));
	note_measured("storm", wall_seconds() - began);
}

static FRAME void *doze(void *unused)
{
	for (unsigned seed = gettid();;)
		usleep(15000 + rand_r(&seed) % 10000);
}

/* COUNT threads that nap, so that at any moment one is about to wake. */
static FRAME void dormitory(void)
{
	for (long i = 0; i < count; i++)
		start_thread("dozer", doze);
	usleep((useconds_t)(seconds * 1e6));
	KEEP_FRAME();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} scenes[] = {{"naps", naps},	{"hung", hung},		 {"pipe", produce},
		      {"crowd", crowd}, {"storm", storm},	 {"loopback", over_loopback},
		      {"rally", rally}, {"dormitory", dormitory}};

	seconds = seconds_argument(argc, argv, 2);
	count = (long)seconds_argument(argc, argv, 3);
	if (argc < 2 || pipe(channel) || pipe(replies))
		return 2;
	for (size_t i = 0; i < sizeof(scenes) / sizeof(*scenes); i++) {
		if (!strcmp(argv[1], scenes[i].name)) {
			scenes[i].run();
			return 0;
		}
	}
	return 2;
}
