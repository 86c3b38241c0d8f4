/* The three forms in which CPython's code objects say which line an instruction is of. */
#pragma once

#include "base/bytes.h"

/* `position` is as in abi/python.h. 0 if it has no line, or lies beyond the table. */
u32 python_line_at(struct bytes table, u32 minor, i32 first_line, u32 position);
