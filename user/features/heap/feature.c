#include "model/feature.h"

const struct feature heap_feature = {
	.name = "heap",
};
