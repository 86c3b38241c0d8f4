/* plugin_host ROUNDS SECONDS FIRST SECOND: loads, runs and unloads two libraries in turn. */
#include <dlfcn.h>

#include "workload.h"

FRAME static void *use(const char *path, double seconds)
{
	void *library = dlopen(path, RTLD_NOW);
	void (*run)(double) = library ? dlsym(library, "run_plugin") : NULL;

	if (!run)
		abort();
	run(seconds);
	dlclose(library);
	return run;
}

FRAME static void *use_first(const char *path, double seconds)
{
	void *address = use(path, seconds);

	KEEP_FRAME();
	return address;
}

FRAME static void *use_second(const char *path, double seconds)
{
	void *address = use(path, seconds);

	KEEP_FRAME();
	return address;
}

int main(int argc, char **argv)
{
	double seconds = seconds_argument(argc, argv, 2);

	say_ready();
	for (long round = strtol(argv[1], NULL, 10); round > 0; round--) {
		void *first = use_first(argv[3], seconds);

		if (use_second(argv[4], seconds) == first && round == 1)
			puts("same address");
	}
	return 0;
}
