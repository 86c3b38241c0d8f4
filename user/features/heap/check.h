/*
 * Finds allocations that were freed twice, or given out while another was there. A zeroed one is
 * empty.
 */
#pragma once

#include "features/heap/heap.h"

#define MAX_LISTED_FAULTS 20

struct heap_fault {
	bool is_double_free; /* or an overlap */
	u64 time, address;
	u32 pid, tid;
	u32 stack, other_stack; /* of the free or the new allocation, and of the allocation that was
				   there */
};

struct heap_check {
	struct map processes;
	u64 double_frees, overlaps;
	VEC(struct heap_fault) faults; /* the first of each pair of stacks */
};

void heap_check_take(struct heap_check *check, const struct event *event);
void heap_check_deinit(struct heap_check *check);
struct sink *create_heap_checker(const struct results *results, struct buffer *faults);
