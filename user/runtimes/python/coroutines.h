/* Names a Python coroutine at a hook, whichever loop drives it. */
#pragma once

#include "features/coroutines/hooks.h"

/* A hook's first two fetch args are its own, and those that name the coroutine follow. */
#define OWN_PYTHON_ARGS 2

enum python_kind { PYTHON_OTHER, PYTHON_COROUTINE, PYTHON_GENERATOR };

struct python_coroutine {
	u32 location;
	enum python_kind kind; /* one that Cython has compiled is of the other kind */
};

/* `coroutine` is the one of the hook's own fetch args that gives the object. */
void read_python_coroutine(struct hook *hook, int coroutine, u32 minor);
/* Call it for every hit of such a hook, as only some carry the names. */
struct python_coroutine python_coroutine_of(struct hooked_process *process,
					    const struct probe_hit *hit, u32 minor);
