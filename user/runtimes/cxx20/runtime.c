#include "model/runtime.h"

extern const struct coroutine_hooks cxx20_coroutines;

const struct runtime cxx20_runtime = {
	.name = "cxx20",
	.coroutines = &cxx20_coroutines,
};
