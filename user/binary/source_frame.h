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
