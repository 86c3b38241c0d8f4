/* Where DWARF says that something is defined. The strings last as long as the dwarf_info. */
#pragma once

#include "binary/dwarf_info.h"
#include "binary/rules.h"

/* Of the function that holds the address. Its name is as the source has it, with its generics. */
struct source_frame function_declaration(struct dwarf_info *info, u64 address);
/* Of the Rust async function or block whose state is that function's first generic argument. */
struct source_frame future_declaration(struct dwarf_info *info, u64 address);

/* These are of the innermost call there whose name has the prefix; with NULL, of the function. */

/* NULL if there is none. */
const char *call_name_at(struct dwarf_info *info, u64 address, const char *prefix);
/* Of a future anywhere in its generics or their captures, unless its path holds `skipped`. */
struct source_frame wrapped_future_declaration(struct dwarf_info *info, u64 address,
					       const char *prefix, const char *skipped);

/* A copy of a Rust async function within another function. */
struct inlined_poll {
	Dwarf_Die copy;
	struct source_frame definition;
	u32 state_offset; /* in its future */
	VEC(struct address_range) ranges;
};

/* False, with nothing to free, if its future's type is not described. */
bool inlined_poll_init(struct inlined_poll *poll, struct dwarf_info *info, Dwarf_Die *copy);
