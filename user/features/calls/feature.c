#include "features/calls/options.h"
#include "model/event_fields.h"

extern const struct track_type calls_tracks;
extern const struct event_fields calls_fields[];
extern const struct sql_definition calls_sql[];
extern const struct summarizer calls_summarizer;
extern const struct source calls_source;
extern const struct decoder calls_decoder;
extern const struct event_schema calls_events;
extern const struct analyzer calls_analyzer;

const struct feature calls_feature = {
	.name = "calls",
	.options = &calls_option_group,
	.events = &calls_events,
	.analyzer = &calls_analyzer,
	.tracks = &calls_tracks,
	.fields = calls_fields,
	.sql = calls_sql,
	.summarizer = &calls_summarizer,
	.source = &calls_source,
	.decoder = &calls_decoder,
};
