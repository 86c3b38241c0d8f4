#include "features/calls/options.h"

const struct feature calls_feature = {
	.name = "calls",
	.options = &calls_option_group,
};
