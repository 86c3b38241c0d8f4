#include "features/coroutines/hooks.h"
#include "features/heap/hooks.h"
#include "process/unwinder.h"

static const struct unwinder unwinder = {
	.jit = {".NET", "libcoreclr.so", "start it with DOTNET_PerfMapEnabled=1"}};

static const struct coroutine_hooks coroutines = {
	.unfollowed = {".NET's tasks", {"libcoreclr.so"}}};

static const struct heap_hooks heap = {.hidden = {OWN_HEAP(".NET") TRY_GROWTH, "g_dacTable"}};

const struct runtime dotnet_runtime = {
	.name = "dotnet",
	.unwinder = &unwinder,
	.hooks = {{&coroutines_feature, &coroutines}, {&heap_feature, &heap}},
};
