#include "features/heap/preloading.h"

#include <libgen.h>
#include <string.h>

#include "abi/sampler.h"
#include "base/alloc.h"
#include "base/log.h"

/* Beside the program in a checkout, or under its prefix. */
static char *find_library(void)
{
	static const char *const places[] = {"lib", "../lib", "../lib/profbpf"};
	auto_free char *program = realpath("/proc/self/exe", NULL);
	const char *directory = program ? dirname(program) : NULL;
	char *found = NULL;

	for (size_t i = 0; directory && !found && i < ARRAY_SIZE(places); i++) {
		auto_free char *path = xasprintf("%s/%s/" SAMPLER_LIBRARY, directory, places[i]);

		found = realpath(path, NULL);
	}
	return found;
}

static void put_first(setting_list *environment, const char *name, const char *value)
{
	const char *rest = getenv(name) ?: "";

	vec_push(environment, xasprintf("%s=%s%s%s", name, value, *rest ? ":" : "", rest));
}

char *plan_preloading(u64 sample_bytes, setting_list *environment)
{
	char *library = find_library();

	if (library && !strpbrk(library, " :")) {
		put_first(environment, "LD_PRELOAD", library);
		/* Or a program with AddressSanitizer would refuse to start. */
		put_first(environment, "ASAN_OPTIONS", "verify_asan_link_order=0");
		vec_push(environment, xasprintf(SAMPLE_BYTES_VARIABLE "=%" PRIu64, sample_bytes));
		vec_push(environment, xstrdup(MAY_WAIT_VARIABLE "=1"));
		return library;
	}
	log_notice("Warning: %s, so allocations are probed in windows",
		   library ? "LD_PRELOAD cannot hold the space or colon in the path "
			     "of " SAMPLER_LIBRARY
			   : "there is no lib/" SAMPLER_LIBRARY " beside profbpf");
	free(library);
	return NULL;
}
