/* Ranges of addresses that do not overlap, in a tree. A zeroed one is empty. */
#pragma once

#include "base/common.h"

/* Make it the first member of something that was allocated with malloc. It must not be empty. */
struct range {
	u64 start, end;
};

struct ranges {
	void *tree;
};

/* Any one that overlaps from `start` to before `end`, or NULL. */
void *ranges_find(const struct ranges *ranges, u64 start, u64 end);
/* It must overlap none. While it is in, it may change as long as that holds. */
void ranges_add(struct ranges *ranges, struct range *range);
/* Frees it. */
void ranges_remove(struct ranges *ranges, struct range *range);
/* Frees all. */
void ranges_deinit(struct ranges *ranges);
