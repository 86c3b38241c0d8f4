#include "model/runtime.h"

extern const struct toolchain fiber_toolchain;
extern const struct coroutine_hooks ucontext_coroutines;

const struct runtime fibers_runtime = {
	.name = "fibers",
	.toolchain = &fiber_toolchain,
	.coroutines = &ucontext_coroutines,
};
