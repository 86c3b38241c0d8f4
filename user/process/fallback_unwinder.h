/* Finishes, from a copy of the stack, what BPF could not. It takes the same steps as BPF does. */
#pragma once

#include "abi/stack_end.h"
#include "process/address_space.h"

/* What BPF sent ahead of one sample. A zeroed one is empty. */
struct stack_copy {
	struct handover_record handover;
	VEC(struct stack_page_record) pages;
};

/* Innermost first. */
struct user_stack {
	size_t count;
	u64 frames[MAX_USER_FRAMES];
};

/* Appends to the frames that BPF found. */
enum stack_end finish_stack(const struct address_space *space, const struct stack_copy *copy,
			    struct user_stack *stack);

/* The rule that BPF follows where there is no table for a mapping. */
u32 rule_without_table(const struct mapping *mapping);
