#include "features/heap/hooks.h"

extern const struct heap_hooks allocator_hooks;

const struct runtime malloc_runtime = {.name = "malloc",
				       .hooks = {{&heap_feature, &allocator_hooks}}};
