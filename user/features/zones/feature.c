#include "features/zones/options.h"
#include "model/event_fields.h"

extern const struct track_type zones_tracks;
extern const struct event_fields zones_fields[];
extern const struct summarizer zones_summarizer;
extern const struct source zones_source;
extern const struct decoder zones_decoder;
extern const struct event_schema zones_events;
extern const struct analyzer zones_analyzer;

const struct feature zones_feature = {
	.name = "zones",
	.options = &zones_option_group,
	.events = &zones_events,
	.analyzer = &zones_analyzer,
	.tracks = &zones_tracks,
	.fields = zones_fields,
	.summarizer = &zones_summarizer,
	.source = &zones_source,
	.decoder = &zones_decoder,
};
