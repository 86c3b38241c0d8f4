/*
 * An async proc is a closure iterator, whose environment begins with its type and then its state: a
 * number for the place where it goes on. The code says which await that is.
 */
#pragma once

#include "features/coroutines/hooks.h"

#define ITERATOR_STATE 8
#define CLOSURE_ENVIRONMENT 8 /* after the pointer to its code */

/* From "name__module_u12", "name_7__module_12" or "_ZN6module4nameE...". The caller frees it. */
char *nim_name(const char *symbol);

/* The offset in some object of what an instruction has in that register; 0 if that is not clear. */
i32 offset_loaded_into(const struct function_body *body, const struct insn *insn,
		       enum machine_register holder);
/* The same of the closure that a function calls first. */
i32 offset_of_closure(const struct function_body *body);

/* `iterator` is an address in the process, and `id` the coroutine that runs it. */
struct await_site nim_await_site(struct hooked_process *process, const struct probe_hit *hit,
				 u64 id, u64 iterator, u64 state);
/* For a wait on the future that a proc of that name has made. 0 if it is none of the library's. */
u32 reason_for_proc(struct catalog *catalog, const char *name);
