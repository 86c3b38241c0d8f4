#include "model/feature.h"

extern const struct source heap_source;

const struct feature heap_feature = {
	.name = "heap",
	.source = &heap_source,
};
