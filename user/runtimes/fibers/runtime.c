#include "features/coroutines/hooks.h"

extern const struct toolchain fiber_toolchain;
extern const struct coroutine_hooks ucontext_coroutines;

const struct runtime fibers_runtime = {
	.name = "fibers",
	.toolchain = &fiber_toolchain,
	.hooks = {{&coroutines_feature, &ucontext_coroutines}},
};
