#include "features/zones/options.h"

static const struct option_spec specs[] = {
	{"zones", NULL, "Record what the program marks with profbpf.h", IN_RUNS, UNDER_PROBES,
	 option_switch, FIELD_OF(struct zones_options, is_on),
	 OPTION_CHANGEABLE | OPTION_RECORDS | OPTION_PROBES | OPTION_TRACES},
	{0},
};

const struct option_group zones_option_group = {specs, sizeof(struct zones_options), .rank = 2,
						.spans = "zones"};
