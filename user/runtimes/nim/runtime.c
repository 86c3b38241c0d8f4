#include "model/runtime.h"

const struct runtime nim_runtime = {
	.name = "nim",
};
