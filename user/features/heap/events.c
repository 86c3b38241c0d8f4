#include "features/heap/events.h"

const char *memory_space_key(enum memory_space space)
{
	static const char *const keys[SPACE_LIMIT] = {"heap", "pool", "mmap", "goroutine_stack"};

	return keys[space];
}

const struct code_name *heap_method_name(enum heap_method method)
{
	static const struct code_name names[METHOD_LIMIT] = {
		[METHOD_EXACT] = {"exact", "every allocation and free"},
		[METHOD_LIBRARY] = {"library", "samples by the preloaded library"},
		[METHOD_GO_PROFILE] = {"go_profile", "the samples of Go's own heap profile"},
		[METHOD_GO_SPANS] = {"go_spans", "samples of the spans that Go's allocator fills"},
		[METHOD_WINDOWS] = {"windows",
				    "probes in short windows, which cannot tell what is alive"},
		[METHOD_GROWTH] = {"growth",
				   "the growth of resident memory, which has no blocks or frees"},
	};

	return &names[method];
}

const char *free_cause_key(enum free_cause cause)
{
	static const char *const keys[FREE_CAUSE_LIMIT] = {"freed", "unknown_block", "unseen",
							   "exec", "part"};

	return keys[cause];
}
