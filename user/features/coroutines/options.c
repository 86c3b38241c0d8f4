#include "features/coroutines/options.h"

#include "features/coroutines/supported.h"

static const struct option_spec specs[] = {
	{"coro", NULL, CORO_HELP, IN_RUNS, UNDER_PROBES, option_switch,
	 FIELD_OF(struct coroutines_options, is_on),
	 OPTION_CHANGEABLE | OPTION_RECORDS | OPTION_PROBES | OPTION_TRACES},
	{0},
};

const struct option_group coroutines_option_group = {specs, sizeof(struct coroutines_options),
						     .rank = 3, .spans = "runs"};
