#include "features/coroutines/coroutines.h"
#include "model/event_fields.h"
#include "model/option.h"

static const struct option_spec specs[] = {
	{"coro", NULL, CORO_HELP, IN_LIVE, UNDER_PROBES, option_switch,
	 .flags = OPTION_CHANGEABLE | OPTION_RECORDS | OPTION_PROBES | OPTION_TRACES},
	{0},
};

static const struct option_group options = {specs, sizeof(bool), .rank = 3, .spans = "runs"};

DECLARE_PARTS(coroutines);

const struct feature coroutines_feature = {
	USUAL_PARTS(coroutines),
	.label_key = "@coroutine", /* the name of the one that was running */
	.sql = coroutines_sql,
};
