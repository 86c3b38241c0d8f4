#include "model/feature.h"

const struct feature calls_feature = {
	.name = "calls",
};
