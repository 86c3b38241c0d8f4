/* The one place outside its folder that lists a runtime. */
#include "model/runtime.h"

// clang-format off
#define RUNTIMES(ROW) \
	ROW(go) \
	ROW(tokio) \
	ROW(cxx20) \
	ROW(python) \
	ROW(v8) \
	ROW(hotspot) \
	ROW(dotnet) \
	ROW(ruby) \
	ROW(php) \
	ROW(perl) \
	ROW(nim) \
	ROW(fibers) \
	ROW(malloc) \
	ROW(sdk) \
	ROW(polar) \
	ROW(otel)
// clang-format on

#define DECLARATION(name) extern const struct runtime name##_runtime;
#define ADDRESS(name) &name##_runtime,

RUNTIMES(DECLARATION)

const struct runtime *const runtimes[] = {RUNTIMES(ADDRESS) NULL};

_Static_assert(ARRAY_SIZE(runtimes) <= MAX_RUNTIMES + 1, "raise MAX_RUNTIMES");
