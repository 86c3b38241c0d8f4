#include "model/runtime.h"

extern const struct toolchain fiber_toolchain;

const struct runtime fibers_runtime = {
	.name = "fibers",
	.toolchain = &fiber_toolchain,
};
