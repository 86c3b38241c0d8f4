/* What the user has asked of this feature. */
#pragma once

#include "model/option.h"

struct heap_options {
	u32 mode; /* an enum alloc_mode, or 0 */
	u64 sample_bytes;
};

extern const struct feature heap_feature;
