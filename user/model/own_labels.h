/* Labels that profbpf adds to a program's own. Recordings store these, so they never change. */
#pragma once

#include <string.h>

#include "base/common.h"

#define RUNTIME_KEY "@runtime" /* work that a runtime does for no request in particular */
#define RUNTIME_GC "gc"

#define MISSING_KEY "@labels" /* why some or all of the program's are missing */
#define UNREADABLE_LABEL "[unreadable]"
#define LOST_LABEL "[lost]"
#define OVERFLOW_LABEL "[overflow]"

#define COROUTINE_KEY "@coroutine" /* the name of the one that was running */

static inline bool is_own_label_key(const char *key)
{
	return !strcmp(key, RUNTIME_KEY) || !strcmp(key, MISSING_KEY) ||
	       !strcmp(key, COROUTINE_KEY);
}
