#include "features/zones/options.h"

const struct feature zones_feature = {
	.name = "zones",
	.options = &zones_option_group,
};
