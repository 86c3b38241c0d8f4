#pragma once

#include "base/common.h"

#define MAX_INLINE_DEPTH 128

/* One function at an address. The strings belong to whoever filled it in; either may be NULL. */
struct source_frame {
	const char *name;
	const char *file;
	u32 line;
};

/* The functions at one address, innermost first: each but the last is inlined into the next. */
struct source_frames {
	size_t count;
	struct source_frame frames[MAX_INLINE_DEPTH];
	bool is_demangled; /* the names are not symbols, so a dot in one begins no suffix */
};

/* The calls among them. A function that the compiler has split and joined again counts as none. */
static inline size_t count_inlined(const struct source_frames *found)
{
	size_t count = 0;

	for (size_t i = 1; i < found->count; i++)
		count += strcmp(found->frames[i - 1].name ?: "", found->frames[i].name ?: "") != 0;
	return count;
}
