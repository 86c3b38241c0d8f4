/* Tells the program's own frames from those of the libraries that it uses. */
#pragma once

#include "model/catalog.h"

/* The kernel's, the C library's, or that of a language's own runtime. */
bool is_standard_frame(const struct catalog *catalog, const struct frame *frame);
/* Neither that, nor a mark, nor in a library that is installed. */
bool is_own_frame(const struct catalog *catalog, const struct frame *frame);

/* The stack that ends in the innermost own frame, or 0. */
u32 innermost_own(const struct catalog *catalog, u32 stack);
/*
 * The stack that ends where a library last entered the program's own code, as a server enters a
 * request's handler; or 0.
 */
u32 own_entry(const struct catalog *catalog, u32 stack);
