/* Has a command load the library that samples its allocations. */
#pragma once

#include "base/vec.h"

/* Of "NAME=VALUE". The caller frees them. */
typedef VEC(char *) setting_list;

/*
 * Returns the library's path, which the caller frees, or says why there is none and returns NULL.
 */
char *plan_preloading(u64 sample_bytes, setting_list *environment);
