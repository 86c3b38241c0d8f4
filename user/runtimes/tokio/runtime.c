#include "model/runtime.h"

const struct runtime tokio_runtime = {
	.name = "tokio",
};
