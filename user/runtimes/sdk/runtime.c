#include "model/runtime.h"

extern const struct coroutine_hooks marked_coroutines;
extern const struct heap_hooks marked_heap;

const struct runtime sdk_runtime = {
	.name = "sdk",
	.coroutines = &marked_coroutines,
	.heap = &marked_heap,
};
