/* What the user has asked of this feature. */
#pragma once

#include "model/option.h"

struct coroutines_options {
	bool is_on;
};

extern const struct feature coroutines_feature;
extern const struct option_group coroutines_option_group;
