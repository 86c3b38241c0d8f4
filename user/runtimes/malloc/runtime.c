#include "model/runtime.h"

extern const struct heap_hooks allocator_hooks;

const struct runtime malloc_runtime = {
	.name = "malloc",
	.heap = &allocator_hooks,
};
