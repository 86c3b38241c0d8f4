/* labels SCENE SECONDS [LIBRARY...]: work that is tagged through profbpf.h. It is C++ as well. */
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../include/profbpf.h"

#define ENTER(route) profbpf_tag("route", route)
#define LEAVE() profbpf_untag("route")
#include "routes.h"

static double seconds;
static char **libraries;

static FRAME void work(double part)
{
	SPIN_FOR(part * seconds);
}

static FRAME void routes(void)
{
	SERVE_FOR(seconds);
}

static void *in_pool(void *labels)
{
	{
		PROFBPF_APPLY_SCOPE((const struct profbpf_labels *)labels);
		work(0.2);
	}
	assert(!profbpf_lookup("tenant"));
	work(0.2);
	return NULL;
}

/* Five sets, a fifth of the time each. */
static void nesting(void)
{
	struct profbpf_labels captured;
	pthread_t thread;

	profbpf_tag("tenant", "outer");
	{
		PROFBPF_TAG_SCOPE("tenant", "inner");
		PROFBPF_TAG_SCOPE("step", "parse");
		work(0.2);
		profbpf_tag("step", "pool");
		profbpf_capture(&captured);
	}
	assert(!strcmp(profbpf_lookup("tenant"), "outer") && !profbpf_lookup("step"));
	work(0.2);
	profbpf_tag("step", "child");
	if (!fork()) {
		work(0.2);
		_exit(0);
	}
	wait(NULL);
	pthread_create(&thread, NULL, in_pool, &captured);
	pthread_join(thread, NULL);
}

/* It does nothing but change them. Each value is one letter, as many times as its code. */
static void churn(void)
{
	static char values[26][128];
	struct profbpf_labels sets[2];

	for (int i = 0; i < 26; i++)
		memset(values[i], 'a' + i, 'a' + i);
	for (int i = 0; i < 2; i++) {
		profbpf_tag("left", values[i]);
		profbpf_tag("right", values[i]);
		profbpf_capture(&sets[i]);
	}
	for (double end = cpu_seconds() + seconds; cpu_seconds() < end;) {
		for (int i = 0; i < 10000; i++) {
			profbpf_apply(&sets[i % 2]);
			profbpf_tag("other", values[i % 26]);
			profbpf_tag("other", values[(i + 7) % 26]);
			profbpf_untag("other");
		}
	}
}

/* Sixteen labels of full size, of which one is too long and one is no UTF-8. */
static void sizes(void)
{
	char key[80] = "", value[400] = "x";

	for (size_t at = 1; at < 390; at += 3)
		memcpy(value + at, "\xe2\x82\xac", 3);
	memset(key, 'k', 70);
	profbpf_tag(key, value + 1);
	profbpf_tag("odd", "\x1b[2J\xff|=");
	memset(value, 'v', 256);
	key[64] = value[256] = '\0';
	for (int i = 0; i < 15; i++) {
		key[0] = (char)('A' + i);
		assert(profbpf_tag(key, value) == (i < 14));
	}
	work(1);
}

static void request_ids(void)
{
	char id[32];

	for (double end = cpu_seconds() + seconds; cpu_seconds() < end;) {
		static long count;

		snprintf(id, sizeof(id), "%ld", count++);
		profbpf_tag("request", id);
		profbpf_tag("tenant", count % 4 ? "large" : "small");
		SPIN(10000);
	}
}

static void *stuck(void *unused)
{
	(void)unused;
	profbpf_tag("job", "stuck");
	pause();
	return NULL;
}

static void waits(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, stuck, NULL);
	usleep(50000);
	say_ready();
	await_release();
	for (int i = 0; i < 20; i++) {
		MEASURE("long", profbpf_tag("job", "long"), usleep(30000), profbpf_untag("job"));
		MEASURE("short", profbpf_tag("job", "short"), usleep(10000), profbpf_untag("job"));
	}
}

#ifndef STATIC
/* Each library adds a route to our tenant, and sees that. */
static void plugins(void)
{
	profbpf_tag("tenant", "a");
	for (; *libraries; libraries++) {
		void *library = dlopen(*libraries, RTLD_NOW);
		const char *(*serve)(double);

		*(void **)&serve = dlsym(library, "serve");
		assert(!strcmp(serve(seconds), "a"));
		dlclose(library);
	}
}
#endif

#define PRINT_COST(key, value)                                         \
	do {                                                           \
		double began = cpu_seconds(), pairs = 0;               \
                                                                       \
		while (cpu_seconds() < began + seconds) {              \
			for (int i = 0; i < 100000; i++) {             \
				profbpf_tag(key, value);               \
				profbpf_untag(key);                    \
			}                                              \
			pairs += 100000;                               \
		}                                                      \
		printf("%f\n", (cpu_seconds() - began) * 1e9 / pairs); \
	} while (0)

/* Prints the nanoseconds that a pair takes: alone, and then in a harder case. */
static void cost(void)
{
	const char *volatile key = "route", *volatile value = "/api/v1/search";

	PRINT_COST("route", value);
	profbpf_tag("tenant", "a");
	profbpf_tag("region", "eu-west-1");
	PRINT_COST(key, value);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} scenes[] = {
		{"routes", routes},   {"nesting", nesting}, {"churn", churn},
		{"sizes", sizes},     {"waits", waits},	    {"request_ids", request_ids},
		{"cost", cost},
#ifndef STATIC
		{"plugins", plugins},
#endif
	};

	if (argc < 3)
		return 2;
	seconds = seconds_argument(argc, argv, 2);
	libraries = argv + 3;
	for (size_t i = 0; i < sizeof(scenes) / sizeof(*scenes); i++) {
		if (strcmp(argv[1], scenes[i].name) != 0)
			continue;
		if (scenes[i].run != waits) {
			say_ready();
			await_release();
		}
		scenes[i].run();
		return 0;
	}
	return 2;
}
