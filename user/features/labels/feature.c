#include "model/feature.h"

const struct feature labels_feature = {
	.name = "labels",
};
