#include "model/feature.h"

extern const struct source labels_source;
extern const struct decoder labels_decoder;

const struct feature labels_feature = {
	.name = "labels",
	.source = &labels_source,
	.decoder = &labels_decoder,
};
