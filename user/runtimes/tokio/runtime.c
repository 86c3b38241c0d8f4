#include "features/awaits/hooks.h"
#include "features/coroutines/hooks.h"

extern const struct coroutine_hooks tokio_coroutines;
extern const struct task_reader tokio_reader;

const struct runtime tokio_runtime = {
	.name = "tokio",
	.hooks = {{&coroutines_feature, &tokio_coroutines}, {&awaits_feature, &tokio_reader}}};
