#include "model/runtime.h"

const struct runtime sdk_runtime = {
	.name = "sdk",
};
