#include "model/feature.h"

extern const struct source waits_source;

const struct feature waits_feature = {
	.name = "waits",
	.source = &waits_source,
};
