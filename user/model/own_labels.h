/* Labels that profbpf adds to a program's own. Recordings store these, so they never change. */
#pragma once

#include <string.h>

#include "model/feature.h"

#define RUNTIME_KEY "@runtime" /* work that a runtime does for no request in particular */
#define RUNTIME_GC "gc"

#define MISSING_KEY "@labels" /* why some or all of the program's are missing */
#define UNREADABLE_LABEL "[unreadable]"
#define LOST_LABEL "[lost]"
#define OVERFLOW_LABEL "[overflow]"

/* Whether it says why an event has none of the program's labels. */
static inline bool explains_missing_labels(const char *key)
{
	return !strcmp(key, RUNTIME_KEY) || !strcmp(key, MISSING_KEY);
}

static inline bool is_own_label_key(const char *key)
{
	for_each_feature(feature)
		if (feature->label_key && !strcmp(key, feature->label_key))
			return true;
	return explains_missing_labels(key);
}
