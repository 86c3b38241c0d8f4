#include "base/vec.h"

void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
	*capacity = max_u64(wanted, *capacity + *capacity / 2 + 8);
	return xreallocarray(items, *capacity, item_size);
}

void sort_items(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
	if (count > 1)
		qsort(items, count, size, compare);
}

size_t count_at_most(const void *items, size_t count, size_t item_size, u64 key)
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (*(const u64 *)((const char *)items + middle * item_size) <= key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

int compare_leading_u64(const void *left, const void *right)
{
	return COMPARE(*(const u64 *)left, *(const u64 *)right);
}
