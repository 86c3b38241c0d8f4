#include "features/coroutines/hooks.h"
#include "features/heap/hooks.h"
#include "features/labels/hooks.h"

extern const struct label_hooks sdk_labels;
extern const struct coroutine_hooks marked_coroutines;
extern const struct heap_hooks marked_heap;

const struct runtime sdk_runtime = {
	.name = "sdk",
	.hooks = {{&labels_feature, &sdk_labels},
		  {&coroutines_feature, &marked_coroutines},
		  {&heap_feature, &marked_heap}},
};
