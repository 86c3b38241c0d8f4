#include "model/feature.h"

extern const struct source labels_source;

const struct feature labels_feature = {
	.name = "labels",
	.source = &labels_source,
};
