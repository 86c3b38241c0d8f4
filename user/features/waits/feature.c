#include "model/event_fields.h"
#include "model/option.h"

static const struct option_spec specs[] = {
	{"off-cpu", NULL, "Also record time blocked, and time waiting for a CPU", IN_RUNS,
	 UNDER_SAMPLING, option_switch,
	 .flags = OPTION_CHANGEABLE | OPTION_RECORDS | OPTION_IMPLIED},
	{0},
};

static const struct option_group options = {specs, sizeof(bool)};

DECLARE_PARTS(waits);

const struct feature waits_feature = {USUAL_PARTS(waits), .sql = waits_sql};
