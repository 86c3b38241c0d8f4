/* What the names of generated code mean, and how each runtime is made to give them. */
#pragma once

#include "process/jit_files.h"
#include "process/namer.h"

/* With the function's own name, so that all its compilations share a row. */
u32 jit_frame_of(struct namer *namer, struct jit_code *code);

/* For a process in which some has no name. NULL if there is nothing to say. The caller frees it. */
char *explain_unnamed_code(const struct jit_files *files, const struct address_space *space);
/* The same, for a stack that has ended in such code. */
const char *explain_missing_frame_pointers(const struct address_space *space);
