#pragma once

#include "base/buffer.h"

#define MAX_DEMANGLED_SIZE (16 * KIB)

/*
 * A symbol as its source would spell it, held in `storage`: C++ and Rust are demangled, without
 * parameters or hashes. Versions (@GLIBC_2.34) and the suffixes of compilers' clones (.cold,
 * .isra.0, .llvm.123, .avx2) are dropped, so that all parts of a function share its name.
 */
const char *demangle(const char *symbol, struct buffer *storage);
const char *demangle_with_parameters(const char *symbol, struct buffer *storage);
