#include "features/coroutines/hooks.h"

#include "features/heap/hooks.h"

extern const struct coroutine_hooks chronos_coroutines;

static const struct heap_hooks heap = {
	.hidden = {OWN_HEAP("Nim, unless it is built with -d:useMalloc,") TRY_GROWTH, "NimMain"}};

const struct runtime nim_runtime = {
	.name = "nim",
	.hooks = {{&coroutines_feature, &chronos_coroutines}, {&heap_feature, &heap}},
};
