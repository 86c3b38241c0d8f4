#include "model/event_fields.h"
#include "model/option.h"

#include "features/coroutines/coroutines.h"

static const struct option_spec specs[] = {
	{"coro",
	 NULL,
	 CORO_HELP,
	 IN_RUNS,
	 UNDER_PROBES,
	 option_switch,
	 {0},
	 OPTION_CHANGEABLE | OPTION_RECORDS | OPTION_PROBES | OPTION_TRACES},
	{0},
};

static const struct option_group options = {specs, sizeof(bool), .rank = 3, .spans = "runs"};

DECLARE_PARTS(coroutines);

const struct feature coroutines_feature = {
	.name = "coroutines",
	.options = &options,
	.source = &coroutines_source,
	.decoder = &coroutines_decoder,
	.events = &coroutines_events,
	.label_key = "@coroutine", /* the name of the one that was running */
	.analyzer = &coroutines_analyzer,
	.summarizer = &coroutines_summarizer,
	.tracks = &coroutines_tracks,
	.fields = coroutines_fields,
	.sql = coroutines_sql,
};
