#include "features/waits/options.h"

static const struct option_spec specs[] = {
	{"off-cpu", NULL, "Also record time blocked, and time waiting for a CPU", IN_RUNS,
	 UNDER_SAMPLING, option_switch, FIELD_OF(struct waits_options, is_on),
	 OPTION_CHANGEABLE | OPTION_RECORDS | OPTION_IMPLIED},
	{0},
};

const struct option_group waits_option_group = {specs, sizeof(struct waits_options)};
