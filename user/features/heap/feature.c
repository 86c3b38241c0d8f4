#include "features/heap/options.h"

extern const struct source heap_source;

const struct feature heap_feature = {
	.name = "heap",
	.options = &heap_option_group,
	.source = &heap_source,
};
