#include "model/feature.h"

const struct feature coroutines_feature = {
	.name = "coroutines",
};
