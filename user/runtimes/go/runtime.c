#include "model/runtime.h"

const struct runtime go_runtime = {
	.name = "go",
};
