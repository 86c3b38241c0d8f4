/* What the user has asked of this feature. */
#pragma once

#include "model/option.h"

struct zones_options {
	bool is_on;
};

extern const struct feature zones_feature;
extern const struct option_group zones_option_group;
