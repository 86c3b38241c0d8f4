#include "features/coroutines/hooks.h"

extern const struct coroutine_hooks tokio_coroutines;

const struct runtime tokio_runtime = {.name = "tokio",
				      .hooks = {{&coroutines_feature, &tokio_coroutines}}};
