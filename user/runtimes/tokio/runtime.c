#include "features/awaits/hooks.h"
#include "features/calls/hooks.h"
#include "features/coroutines/hooks.h"

extern const struct coroutine_hooks tokio_coroutines;
extern const struct async_hooks tokio_calls;
extern const struct task_reader tokio_reader;

const struct runtime tokio_runtime = {.name = "tokio",
				      .hooks = {{&coroutines_feature, &tokio_coroutines},
						{&calls_feature, &tokio_calls},
						{&awaits_feature, &tokio_reader}}};
