#include "model/runtime.h"

const struct runtime fibers_runtime = {
	.name = "fibers",
};
