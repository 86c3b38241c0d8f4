#include "model/runtime.h"

extern const struct coroutine_hooks tokio_coroutines;

const struct runtime tokio_runtime = {
	.name = "tokio",
	.coroutines = &tokio_coroutines,
};
