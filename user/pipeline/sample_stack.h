/* From a raw sample to a named stack: checks what BPF found, finishes it if need be, and names it.
 */
#pragma once

#include "process/fallback_unwinder.h"
#include "process/namer.h"

/* `copy` is what was handed over for this sample, or NULL. */
enum stack_end find_user_stack(const struct sample_record *sample,
			       const struct address_space *space, const struct stack_copy *copy,
			       struct user_stack *stack);

/* The sample's whole stack, in the catalog. This may load DWARF, which can take a while. */
u32 name_stack(struct namer *namer, const struct sample_record *sample,
	       const struct address_space *space, const struct user_stack *user,
	       enum stack_end *end);
