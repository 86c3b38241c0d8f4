#include "model/event_fields.h"
#include "model/option.h"

static const struct option_spec specs[] = {
	{"zones",
	 NULL,
	 "Record what the program marks with profbpf.h",
	 IN_RUNS,
	 UNDER_PROBES,
	 option_switch,
	 {0},
	 OPTION_CHANGEABLE | OPTION_RECORDS | OPTION_PROBES | OPTION_TRACES},
	{0},
};

static const struct option_group options = {specs, sizeof(bool), .rank = 2, .spans = "zones"};

DECLARE_PARTS(zones);

const struct feature zones_feature = {
	.name = "zones",
	.options = &options,
	.source = &zones_source,
	.decoder = &zones_decoder,
	.events = &zones_events,
	.analyzer = &zones_analyzer,
	.summarizer = &zones_summarizer,
	.tracks = &zones_tracks,
	.fields = zones_fields,
};
