/* The samples and waits within one run, to find where most of it went. A zeroed one is empty. */
#pragma once

#include "model/catalog.h"

struct hot_stack {
	u32 stack, labels, flags;
	u64 weight_ns;
};

typedef VEC(struct hot_stack) hot_stack_list;

void hot_stacks_add(hot_stack_list *stacks, struct hot_stack more);
/* The one at the end of the heaviest path of functions. Zeroed if there is none. */
struct hot_stack hottest_stack(const hot_stack_list *stacks, const struct catalog *catalog);
