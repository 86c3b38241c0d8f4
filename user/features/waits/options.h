/* What the user has asked of this feature. */
#pragma once

#include "model/option.h"

struct waits_options {
	bool is_on;
};

extern const struct feature waits_feature;
extern const struct option_group waits_option_group;
