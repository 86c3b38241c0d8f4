#include "model/feature.h"

const struct feature zones_feature = {
	.name = "zones",
};
