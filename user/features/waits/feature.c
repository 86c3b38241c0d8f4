#include "features/waits/options.h"
#include "model/event_fields.h"

extern const struct source waits_source;
extern const struct decoder waits_decoder;
extern const struct track_type waits_tracks;
extern const struct event_fields waits_fields[];
extern const struct sql_definition waits_sql[];
extern const struct summarizer waits_summarizer;
extern const struct event_schema waits_events;
extern const struct analyzer waits_analyzer;

const struct feature waits_feature = {
	.name = "waits",
	.options = &waits_option_group,
	.source = &waits_source,
	.decoder = &waits_decoder,
	.events = &waits_events,
	.analyzer = &waits_analyzer,
	.tracks = &waits_tracks,
	.fields = waits_fields,
	.sql = waits_sql,
	.summarizer = &waits_summarizer,
};
