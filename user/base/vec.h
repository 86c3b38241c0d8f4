/*
 * A growable array of any type. A zeroed one is empty. Growing moves the items, and the macros
 * evaluate the array's address more than once.
 */
#pragma once

#include "base/alloc.h"

#define VEC(type)                \
	struct {                 \
		type *items;     \
		size_t count;    \
		size_t capacity; \
	}

void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);
/* Sorts with qsort, which must not be given the NULL of an empty array. */
void sort_items(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));

/* How many items have a key of at most `key`. They are sorted by it: their first member, a u64. */
size_t count_at_most(const void *items, size_t count, size_t item_size, u64 key);
/* The order that count_at_most() needs. */
int compare_leading_u64(const void *left, const void *right);

#define vec_item_size(vec) sizeof(__typeof__(*(vec)->items))

#define vec_reserve(vec, wanted)                                                          \
	((wanted) > (vec)->capacity || !(vec)->items                                      \
		 ? (void)((vec)->items = vec_grow((vec)->items, &(vec)->capacity, wanted, \
						  vec_item_size(vec)))                    \
		 : (void)0)

#define vec_push(vec, ...)                                     \
	do {                                                   \
		__typeof__(*(vec)->items) item_ = __VA_ARGS__; \
		vec_reserve(vec, (vec)->count + 1);            \
		(vec)->items[(vec)->count++] = item_;          \
	} while (0)

#define vec_last(vec) (&(vec)->items[(vec)->count - 1])
#define vec_sort(vec, compare) sort_items((vec)->items, (vec)->count, vec_item_size(vec), compare)
#define vec_count_at_most(vec, key) \
	count_at_most((vec)->items, (vec)->count, vec_item_size(vec), key)
/* The last of those items, or NULL. It is the only one whose range can hold the key. */
#define vec_floor(vec, key)                                  \
	({                                                   \
		size_t floor_ = vec_count_at_most(vec, key); \
		floor_ ? &(vec)->items[floor_ - 1] : NULL;   \
	})
/* The same, if its member `end` is above the key. */
#define vec_range_at(vec, key)                                 \
	({                                                     \
		__auto_type range_ = vec_floor(vec, key);      \
		range_ && (key) < range_->end ? range_ : NULL; \
	})
#define vec_deinit(vec) \
	(free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

#define auto_vec auto_free /* for a local one, whose items are its first member */

/* `item` points at each in turn. The array must not grow meanwhile. */
#define vec_for_each(item, vec)                                                               \
	for (__auto_type item = (vec)->items; (item) && (item) < (vec)->items + (vec)->count; \
	     (item)++)

/* Removes the items for which the condition on `item` is false. */
#define vec_keep_if(item, vec, condition)                        \
	do {                                                     \
		size_t kept_ = 0;                                \
		vec_for_each(item, vec)                          \
			if (condition)                           \
				(vec)->items[kept_++] = *(item); \
		(vec)->count = kept_;                            \
	} while (0)

/* The first item for which the condition on `item` holds, or NULL. */
#define vec_find(item, vec, condition)                    \
	({                                                \
		__typeof__(*(vec)->items) *found_ = NULL; \
		vec_for_each(item, vec) {                 \
			if (condition) {                  \
				found_ = item;            \
				break;                    \
			}                                 \
		}                                         \
		found_;                                   \
	})
#define vec_contains(vec, value) (!!vec_find(each_, vec, *each_ == (value)))

/* For an array of pointers that it owns. */
#define vec_free_all(vec)                \
	do {                             \
		vec_for_each(each_, vec) \
			free(*each_);    \
		vec_deinit(vec);         \
	} while (0)
