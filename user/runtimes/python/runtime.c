#include "model/runtime.h"

const struct runtime python_runtime = {
	.name = "python",
};
