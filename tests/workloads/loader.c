/* loader SECONDS LIBRARY: runs a library's serve() on a thread, and knows nothing of labels. */
#include <dlfcn.h>
#include <pthread.h>

#include "workload.h"

static double seconds;

static void *run(void *library)
{
	((const char *(*)(double))dlsym(library, "serve"))(seconds);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	seconds = seconds_argument(argc, argv, 1);
	say_ready();
	return argc < 3 || pthread_create(&thread, NULL, run, dlopen(argv[2], RTLD_NOW)) ||
	       pthread_join(thread, NULL);
}
