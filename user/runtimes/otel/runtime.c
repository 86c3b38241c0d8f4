#include "model/runtime.h"

const struct runtime otel_runtime = {
	.name = "otel",
};
