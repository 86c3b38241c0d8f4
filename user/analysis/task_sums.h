/* The figures of a process, a container or a group of labels, which the features add up. */
#pragma once

#include "analysis/results.h"

#define MAX_TASK_WEIGHTS 6 /* of all features together. Each group of labels has so many */

/*
 * A weight for each of the features' task columns, which shows its amount. But a COLUMN_SAMPLES has
 * none, and shows the count of the one before. Rows are ranked by the first.
 */
struct task_sums {
	struct weight weights[MAX_TASK_WEIGHTS];
};

struct task_visitor {
	struct task_sums *(*find)(struct task_visitor *visitor, u32 thread, u32 labels);
	const struct results *results;
	size_t first; /* the first weight of the feature that is adding */
};

/* For a feature: its own weights, of whatever that thread and label set are summed under. */
static inline struct weight *task_weights(struct task_visitor *visitor, u32 thread, u32 labels)
{
	return visitor->find(visitor, thread, labels)->weights + visitor->first;
}

/* For a feature: adds a profile to one of its weights. */
void add_task_profile(struct task_visitor *visitor, size_t weight, const struct profile *profile);
/* Lets every feature add its figures. */
void sum_tasks(struct task_visitor *visitor);
