#include "model/feature.h"

extern const struct source cpu_source;

const struct feature cpu_feature = {
	.name = "cpu",
	.source = &cpu_source,
};
