#include "features/awaits/events.h"

#include "collect/source.h"
#include "features/coroutines/coroutines.h"
#include "model/event_fields.h"
#include "model/option.h"

static const struct option_spec specs[] = {
	{"awaits", NULL, "Also sample where tasks wait, with no probes: those of " READ_RUNTIMES,
	 IN_RUNS, UNDER_SAMPLING, option_switch,
	 .flags = OPTION_CHANGEABLE | OPTION_RECORDS | OPTION_IMPLIED},
	{0},
};

static const struct option_group options = {specs, sizeof(bool), .rank = 5};

/* Its decoder does the reading. */
static bool configure(const struct collector_options *given, struct source_needs *needs)
{
	bool is_on = is_switched_on(given->features, &awaits_feature);

	run_set_modes(&needs->run, &awaits_feature, is_on);
	if (is_on && !needs->scope)
		needs->scope = needs->run.frequency_hz ? " and its tasks" : " for its tasks";
	return false;
}

DECLARE_PARTS(awaits);

const struct feature awaits_feature = {
	.name = "awaits",
	.options = &options,
	.source = &(const struct source){.configure = configure},
	.decoder = &awaits_decoder,
	.events = &awaits_events,
	.analyzer = &awaits_analyzer,
	.summarizer = &awaits_summarizer,
	.fields = awaits_fields,
};
