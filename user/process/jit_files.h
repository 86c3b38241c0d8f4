/* Finds a process's perf map and jitdump file in its namespaces, and names code by them. */
#pragma once

#include "process/jit_map.h"
#include "process/unwinder.h"

struct jit_files;

struct jit_files *jit_files_create(u32 pid, struct jit_budget *budget);
void jit_files_destroy(struct jit_files *files);

/* Reads on as far as that time needs. NULL if neither file names the address. */
struct jit_code *jit_files_find(struct jit_files *files, const struct address_space *space,
				u64 address, u64 time);

/* Whether it has found either. */
bool jit_files_exist(const struct jit_files *files);
/* For a process in which some has no name. NULL if there is no advice. The caller frees it. */
char *explain_unnamed_code(const struct jit_files *files, const struct address_space *space);

/* With the function's own name, so that all its compilations share a row. */
u32 jit_frame_of(struct namer *namer, struct jit_code *code);
/* As namer_push_user(), for a frame of generated code. It notes how to get what is missing. */
u32 jit_files_push(struct jit_files *files, struct namer *namer, u32 caller,
		   const struct native_stack *native, size_t index, u64 time);
