/* Where DWARF says that something is defined. The strings last as long as the dwarf_info. */
#pragma once

#include "binary/dwarf_info.h"

/* Of the function that holds the address. Its name is as the source has it, with its generics. */
struct source_frame function_declaration(struct dwarf_info *info, u64 address);
/* Of the Rust async function or block whose state is that function's first generic argument. */
struct source_frame future_declaration(struct dwarf_info *info, u64 address);
/* The same for one anywhere in its generics or their captures, unless its path holds `skipped`. */
struct source_frame wrapped_future_declaration(struct dwarf_info *info, u64 address,
					       const char *skipped);
