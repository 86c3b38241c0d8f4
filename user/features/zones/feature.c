#include "model/event_fields.h"
#include "model/option.h"

static const struct option_spec specs[] = {
	{"zones", NULL, "Record what the program marks with profbpf.h", IN_RUNS, UNDER_PROBES,
	 option_switch,
	 .flags = OPTION_CHANGEABLE | OPTION_RECORDS | OPTION_PROBES | OPTION_TRACES},
	{0},
};

static const struct option_group options = {specs, sizeof(bool), .rank = 2, .spans = "zones"};

DECLARE_PARTS(zones);

const struct feature zones_feature = {USUAL_PARTS(zones)};
