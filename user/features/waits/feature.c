#include "features/waits/options.h"

extern const struct source waits_source;

const struct feature waits_feature = {
	.name = "waits",
	.options = &waits_option_group,
	.source = &waits_source,
};
