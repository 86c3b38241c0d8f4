#include "abi/python.h"
#include "features/coroutines/hooks.h"
#include "features/heap/hooks.h"
#include "model/language.h"
#include "runtimes/python/unwinder.h"

static const struct language_facts language = {
	.name = "Python",
	.engine_function = "PyEval_EvalCode",
	.instead_of_probes = "To see a Python function's time, sample with --off-cpu in place of "
			     "probes, and give its name to 'report --function'",
	.library_directories = (const char *const[]){"/lib/python3", "/lib64/python3", "-packages/",
						     "<frozen ", NULL},
	.frame_kind = PYTHON_FRAMES,
	.unread_end = STACK_RUNTIME_NOT_READ,
	.unread_name = {"python_not_read", "has Python frames that could not be read"},
	.otlp_frame_type = "cpython",
	.engine_files = (const char *const[]){"python", "libpython", NULL},
	.engine_directory = "/lib-dynload/",
};

extern const struct coroutine_hooks asyncio_coroutines;
extern const struct heap_hooks python_heap;

const struct runtime python_runtime = {
	.name = "python",
	.language = &language,
	.unwinder = &python_unwinder,
	.hooks = {{&coroutines_feature, &asyncio_coroutines}, {&heap_feature, &python_heap}},
};
