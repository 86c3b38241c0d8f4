/*
 * bypass deepbind|dlmopen|plain|mallocx ROUNDS [PLUGIN]: allocates in the program, and past a
 * preloaded malloc. With -DPLUGIN it is the plugin. It waits for a line if WAIT_FOR_INPUT is set.
 */
#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

#include "workload.h"

static void *volatile kept;

#ifdef PLUGIN

__attribute__((constructor)) FRAME static void plugin_starts(void)
{
	kept = malloc(77);
}

FRAME void plugin_step(void *given)
{
	free(given);
	kept = malloc(1000);
}

#else

void *mallocx(size_t size, int flags) __attribute__((weak));

FRAME static void extended_step(void *given)
{
	free(given);
	kept = mallocx(1000, 0);
}

FRAME static void *given_away(void)
{
	void *block = malloc(300);

	KEEP_FRAME();
	return block;
}

FRAME static void own_step(void)
{
	kept = malloc(100);
	kept = realloc(kept, 2000);
}

int main(int argc, char **argv)
{
	bool is_apart = !strcmp(argv[1], "dlmopen"); /* so it cannot free what is ours */
	int flags = RTLD_LAZY | (strcmp(argv[1], "deepbind") ? 0 : RTLD_DEEPBIND);
	void (*step)(void *) = extended_step;

	if (argc > 3) {
		void *plugin =
			is_apart ? dlmopen(LM_ID_NEWLM, argv[3], flags) : dlopen(argv[3], flags);

		if (!plugin)
			return puts(dlerror());
		step = dlsym(plugin, "plugin_step");
	}
	if (getenv("WAIT_FOR_INPUT")) {
		say_ready();
		getchar();
	}
	for (long round = strtol(argv[2], NULL, 10); round > 0; round--) {
		step(is_apart ? NULL : given_away());
		own_step();
	}
	return 0;
}

#endif
