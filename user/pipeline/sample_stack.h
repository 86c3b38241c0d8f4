/* From a raw sample to a named stack: checks what BPF found, finishes it if need be, and names it.
 */
#pragma once

#include "process/fallback_unwinder.h"
#include "process/namer.h"

/* `copy` is what was handed over for this sample, or NULL. */
u32 stack_of_sample(struct namer *namer, const struct sample_record *sample,
		    const struct address_space *space, const struct stack_copy *copy,
		    enum stack_end *end);
