/* What the user has asked of this feature. */
#pragma once

#include "model/option.h"
#include "model/pattern.h"

struct calls_options {
	pattern_list patterns, excluded;
	u32 counters; /* enum counter. Zones and runs carry them too */
};

extern const struct feature calls_feature;
