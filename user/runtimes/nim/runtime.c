#include "model/runtime.h"

#include "features/heap/hooks.h"

extern const struct coroutine_hooks chronos_coroutines;

const struct runtime nim_runtime = {
	.name = "nim",
	.coroutines = &chronos_coroutines,
	.heap =
		&(const struct heap_hooks){
			.hidden = {OWN_HEAP("Nim, unless it is built with -d:useMalloc,")
					   TRY_GROWTH,
				   "NimMain"}},
};
