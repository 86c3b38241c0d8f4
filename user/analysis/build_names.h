/* The parts of names that change from one build of a program to the next, and what is left. */
#pragma once

#include "base/buffer.h"

/* Appends a module's name less its version or hash: "app" for app-v2, "libz.so" for libz.so.1. */
void append_module_stem(struct buffer *out, const char *name);
/* Appends a function's name without what a compiler added, such as ".isra.0" or Rust's hashes. */
void append_function_stem(struct buffer *out, const char *name);

/* Where "+0x1f20" starts in the name of a function that has only an offset for one, or NULL. */
const char *offset_in_name(const char *name);
