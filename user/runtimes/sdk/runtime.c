#include "model/runtime.h"

extern const struct label_hooks sdk_labels;
extern const struct coroutine_hooks marked_coroutines;
extern const struct heap_hooks marked_heap;

const struct runtime sdk_runtime = {
	.name = "sdk",
	.labels = &sdk_labels,
	.coroutines = &marked_coroutines,
	.heap = &marked_heap,
};
