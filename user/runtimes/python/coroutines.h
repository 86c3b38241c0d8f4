/* Names a Python coroutine and its await chain at a hook, whichever loop drives it. */
#pragma once

#include "abi/python/tasks.h"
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

/* A fetch arg that has the operand's value, and as its text the words that were asked for. */
struct fetch_arg fetch_from_python(struct hook_planning *planning,
				   const struct python_layout *layout, enum python_request request,
				   struct operand value);
/* From the words of PYTHON_CALLERS. 0 if it is unknown. */
u32 python_spawner_of(struct hooked_process *process, const struct read_value *callers);
void emit_python_pause(struct hooked_process *process, const struct probe_hit *hit, u64 id,
		       const struct read_value *words, u32 minor);
