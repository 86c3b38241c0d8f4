/* The kinds of task in a program that uses tokio. Each has a vtable, to which its tasks point. */
#pragma once

#include "planner/callers.h"

struct task_kind {
	u64 vtable, poll;
	struct callers users; /* its references are where such tasks are made */
	char *name, *file;
	u32 line;
	bool is_named;	 /* for its async function, and not only for where it is spawned */
	bool is_ignored; /* it is, or may be, one of the scheduler's own threads */
};

typedef VEC(struct task_kind) task_kind_list;

/* `polls` has the address of each instance of tokio's raw::poll. */
void find_task_kinds(struct binary *binary, const struct map *polls, task_kind_list *kinds);
void task_kinds_deinit(task_kind_list *kinds);
