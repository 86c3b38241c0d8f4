/* Where in its frame a Rust function has the future that it drives, as DWARF says. */
#pragma once

#include "binary/future_layouts.h"

enum frame_base { BASE_UNKNOWN, BASE_SP, BASE_BP, BASE_CFA };

struct pinned_future {
	u32 step; /* 0 if there is no such function, or nothing to find in its future */
	enum frame_base base;
	i32 offset;
	bool is_pointer; /* the frame has only its address */
};

/*
 * For the innermost function at the address whose name begins with `driver`, which ends in "<".
 * With `is_passed_on`, the future is pinned further out, and so the functions there may tell.
 */
struct pinned_future find_pinned_future(struct future_layouts *layouts, struct dwarf_info *info,
					u64 address, const char *driver, bool is_passed_on);
