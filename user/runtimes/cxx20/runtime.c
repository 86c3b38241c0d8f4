#include "features/coroutines/hooks.h"

extern const struct coroutine_hooks cxx20_coroutines;

const struct runtime cxx20_runtime = {
	.name = "cxx20",
	.hooks = {{&coroutines_feature, &cxx20_coroutines}},
};
