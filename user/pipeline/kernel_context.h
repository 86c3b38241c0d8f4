/* Works out from a kernel stack on whose behalf a CPU was working. */
#pragma once

#include "pipeline/sample_stack.h"

enum kernel_context {
	CONTEXT_UNKNOWN, /* the frames have no names */
	CONTEXT_TASK,
	CONTEXT_TIMER,
	CONTEXT_NETWORK,
	CONTEXT_DISK,
	CONTEXT_INTERRUPT, /* of any other kind */
};

enum kernel_context kernel_context_of(struct namer *namer, struct kernel_stack stack);
/* "[timer]" and the like. NULL for the first two. */
const char *kernel_context_name(enum kernel_context context);
