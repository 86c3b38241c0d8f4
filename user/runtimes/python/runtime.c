#include "abi/python.h"
#include "base/text.h"
#include "features/awaits/events.h"
#include "features/awaits/hooks.h"
#include "features/calls/hooks.h"
#include "features/coroutines/hooks.h"
#include "features/heap/hooks.h"
#include "model/language.h"
#include "runtimes/python/unwinder.h"

static const struct language_facts language = {
	.name = "Python",
	.engine_function = "PyEval_EvalCode",
	.instead_of_probes =
		"Only an async function can be timed, from Python 3.11 on, and none of that name "
		"was seen to run. To see any other's time, sample with --off-cpu in place of "
		"probes, and give its name to 'report --function'",
	.library_directories = (const char *const[]){"/lib/python3", "/lib64/python3", "-packages/",
						     "<frozen ", ".pyx", NULL},
	.frame_kind = PYTHON_FRAMES,
	.unread_end = STACK_RUNTIME_NOT_READ,
	.unread_name = {"python_not_read", "has Python frames that could not be read"},
	.otlp_frame_type = "cpython",
	.engine_files = (const char *const[]){"python", "libpython", NULL},
	.engine_directory = "/lib-dynload/",
};

/* Whether the interpreter itself has called. Its functions that have no names are left out. */
static const char *arena_name(const struct catalog *catalog, const struct frame *frame)
{
	const char *module = frame_module_name(catalog, frame) ?: "";
	bool is_own = frame_language(frame) || !strcmp(module, "python") ||
		      starts_with(module, "python3") || starts_with(module, "libpython");

	return is_own ? "[arenas of Python objects]" : NULL;
}

/* Python's objects cannot be followed, unless it is made to get them from malloc. */
static const struct heap_hooks with_gil = {
	.hidden = {"Python keeps objects of up to 512 bytes in arenas of its own, so they are "
		   "missing; to see them and their lines, start it with PYTHONMALLOC=malloc",
		   "PyEval_EvalCode", "PYTHONMALLOC=malloc"},
	.arena_name = arena_name,
};

static const struct heap_hooks python_heap = {
	.hidden = {OWN_HEAP("Python without the GIL") TRY_GROWTH, "_Py_MergeZeroLocalRefcount"},
	.next = &with_gil,
};

extern const struct coroutine_hooks asyncio_coroutines;
extern const struct async_hooks python_calls;
extern const struct task_reader asyncio_tasks;

const struct runtime python_runtime = {
	.name = "python",
	.language = &language,
	.unwinder = &python_unwinder,
	.hooks = {{&coroutines_feature, &asyncio_coroutines},
		  {&calls_feature, &python_calls},
		  {&awaits_feature, &asyncio_tasks},
		  {&heap_feature, &python_heap}},
};
