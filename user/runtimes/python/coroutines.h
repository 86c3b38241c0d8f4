/* Names a Python coroutine and its await chain at a hook, whichever loop drives it. */
#pragma once

#include "abi/python.h"
#include "abi/python/tasks.h"
#include "features/coroutines/hooks.h"

/* A hook's first two fetch args are its own, and those that name the coroutine follow. */
#define OWN_PYTHON_ARGS 2

/* From 3.11 on, in builds with the GIL. */
#define COROUTINE_CODE(minor) ((minor) >= 12 ? 72 : 16)
#define CODE_NAME 128 /* the qualified one */
#define CODE_FILE 112
#define CODE_LINE(minor) ((minor) >= 12 ? 68 : 72)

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

/* From the first bytes of two strings. 0 unless the name is one. */
u32 python_location_of(struct hooked_process *process, u32 minor, struct bytes name_object,
		       struct bytes file_object, u32 line);

/* After a first fetch arg that gives a coroutine, those that tell how it has finished: loops.c. */
#define PYTHON_TYPE_ARG 2
#define PYTHON_OUTCOME_ARGS 9 /* with that first */
void read_python_outcome(struct hook *hook, const struct elf_file *file,
			 const struct python_source *python);
/* TRANSITION_CREATED if it has not begun, and TRANSITION_PAUSED if it has not finished. */
enum transition_kind python_outcome_of(const struct probe_hit *hit, u32 minor);

/* A fetch arg that has the operand's value, and as its text the words that were asked for. */
struct fetch_arg fetch_from_python(struct hook_planning *planning,
				   const struct python_layout *layout, enum python_request request,
				   struct operand value);
/* From the words of PYTHON_CALLERS. 0 if it is unknown. */
u32 python_spawner_of(struct hooked_process *process, const struct read_value *callers);
void emit_python_pause(struct hooked_process *process, const struct probe_hit *hit, u64 id,
		       const struct read_value *words, u32 minor);
