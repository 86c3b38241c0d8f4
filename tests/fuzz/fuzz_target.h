/*
 * What all fuzz targets share. An input that is turned away before a parser never crashes it, so
 * with FUZZ_TELLS_REACH set a target prints what it has made of each input, for the tests to check.
 */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "base/common.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

static inline void tell_reach(bool is_reached, const char *what)
{
	if (is_reached && getenv("FUZZ_TELLS_REACH"))
		fprintf(stderr, "reached: %s\n", what);
}
