/* The runtimes of coroutines, by the names that recordings and summaries give them. */
#pragma once

#include <string.h>

#include "base/common.h"

#define RUNTIME_GO "go"
#define RUNTIME_TOKIO "tokio"
#define RUNTIME_BLOCK_ON "tokio.block_on"
#define RUNTIME_CPP "c++20"
#define RUNTIME_ASYNCIO "asyncio"
#define RUNTIME_PYTHON "python"
#define RUNTIME_CHRONOS "chronos"
#define RUNTIME_ASYNCDISPATCH "asyncdispatch"
#define RUNTIME_UCONTEXT "ucontext"
#define RUNTIME_BOOST "boost.context"
#define RUNTIME_MARKED "profbpf.h"

/* Where a runtime does not tell, a figure is unknown and not 0. */
struct runtime_facts {
	const char *name;
	bool tells_wakes, tells_failures, tells_waits;
	bool hides_parents;
};

static inline const struct runtime_facts *runtime_facts_named(const char *name)
{
	static const struct runtime_facts all[] = {{RUNTIME_GO, true, true, true},
						   {RUNTIME_TOKIO, true, true},
						   {RUNTIME_PYTHON, false, true, false, true},
						   {RUNTIME_UCONTEXT},
						   {RUNTIME_BOOST},
						   {NULL, false, true}};
	const struct runtime_facts *facts = all;

	while (facts->name && (!name || strcmp(facts->name, name) != 0))
		facts++;
	return facts;
}
