/* A hit of a hook, as the runtime that planned it gets it. */
#pragma once

#include "planner/hook_plan.h"
#include "process/address_space.h"

struct hook_hit {
	const struct plan *plan;
	const struct planned_site *site;
	const struct read_value *values;
	const struct probe_record *record;
	u64 file_key;
	u64 time, level;
	u32 tid, drops, labels;
	u64 user_task;		/* with SITE_ON_TASK_STACK */
	u32 stack, stack_flags; /* with SITE_TAKES_STACK */
};

/* The one that holds its site, or NULL. */
const struct mapping *mapping_of_hit(const struct address_space *space, const struct hook_hit *hit);
/* What is added to an address in the hit's file, for one in the process. */
u64 load_bias(const struct address_space *space, const struct hook_hit *hit);
/* A text that was read, or NULL. The caller frees it. */
char *text_of(const struct read_value *read);
