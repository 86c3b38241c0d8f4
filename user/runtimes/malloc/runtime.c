#include "model/runtime.h"

const struct runtime malloc_runtime = {
	.name = "malloc",
};
