#include "model/runtime.h"

const struct runtime cxx20_runtime = {
	.name = "cxx20",
};
