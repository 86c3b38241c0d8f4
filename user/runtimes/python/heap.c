/* Python's objects cannot be followed, unless it is made to get them from malloc. */
#include "base/text.h"
#include "features/heap/hooks.h"
#include "model/language.h"

/* Whether the interpreter itself has called. Its functions that have no names are left out. */
static const char *arena_name(const struct catalog *catalog, const struct frame *frame)
{
	const char *module = frame_module_name(catalog, frame) ?: "";
	bool is_own = frame_language(frame) || !strcmp(module, "python") ||
		      starts_with(module, "python3") || starts_with(module, "libpython");

	return is_own ? "[arenas of Python objects]" : NULL;
}

static const struct heap_hooks with_gil = {
	.hidden = {"Python keeps objects of up to 512 bytes in arenas of its own, so they are "
		   "missing; to see them and their lines, start it with PYTHONMALLOC=malloc",
		   "PyEval_EvalCode", "PYTHONMALLOC=malloc"},
	.arena_name = arena_name,
};

const struct heap_hooks python_heap = {
	.hidden = {OWN_HEAP("Python without the GIL") TRY_GROWTH, "_Py_MergeZeroLocalRefcount"},
	.next = &with_gil,
};
