#include "features/coroutines/options.h"

const struct feature coroutines_feature = {
	.name = "coroutines",
	.options = &coroutines_option_group,
};
