#include "model/feature.h"

const struct feature waits_feature = {
	.name = "waits",
};
