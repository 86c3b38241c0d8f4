#include "features/cpu/options.h"

extern const struct source cpu_source;

const struct feature cpu_feature = {
	.name = "cpu",
	.options = &cpu_option_group,
	.source = &cpu_source,
};
