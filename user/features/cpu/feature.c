#include "model/feature.h"

const struct feature cpu_feature = {
	.name = "cpu",
};
