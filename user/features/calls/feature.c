#include "features/calls/calls.h"

#define AT(member) FIELD_OF(struct calls_options, member)

static const struct option_spec specs[] = {
	{"calls", "PATTERN", "Time every call of these functions", IN_RUNS, UNDER_PROBES,
	 option_patterns, AT(patterns),
	 OPTION_REPEATS | OPTION_CHANGEABLE | OPTION_RECORDS | OPTION_PROBES | OPTION_TRACES},
	{"exclude", "PATTERN", "But not of these", IN_RUNS, UNDER_PROBES, option_patterns,
	 AT(excluded), OPTION_REPEATS | OPTION_CHANGEABLE, .needs = "calls"},
	{"counters", "LIST", "What each call carries: {choices} (default: time,ticks)", IN_RUNS,
	 UNDER_PROBES, option_bit, AT(counters), OPTION_REPEATS | OPTION_CHANGEABLE | OPTION_IS_SET,
	 .preset = "time,ticks", .choices = counter_names, .needs_flags = OPTION_TRACES},
	{0},
};

static const struct option_group options = {specs, sizeof(struct calls_options), .rank = 1,
					    .spans = "calls"};

DECLARE_PARTS(calls);

const struct feature calls_feature = {USUAL_PARTS(calls), .sql = calls_sql};
