#include "base/ranges.h"

#include <search.h>

#include "base/alloc.h"

static int compare_ranges(const void *left, const void *right)
{
	const struct range *a = left, *b = right;

	return a->end <= b->start ? -1 : b->end <= a->start;
}

void *ranges_find(const struct ranges *ranges, u64 start, u64 end)
{
	struct range wanted = {start, end};
	void **found = start < end ? tfind(&wanted, &ranges->tree, compare_ranges) : NULL;

	return found ? *found : NULL;
}

void ranges_add(struct ranges *ranges, struct range *range)
{
	must_exist(tsearch(range, &ranges->tree, compare_ranges));
}

void ranges_remove(struct ranges *ranges, struct range *range)
{
	tdelete(range, &ranges->tree, compare_ranges);
	free(range);
}

void ranges_deinit(struct ranges *ranges)
{
	tdestroy(ranges->tree, free);
	ranges->tree = NULL;
}
