#include "features/heap/options.h"
#include "model/event_fields.h"

extern const struct source heap_source;
extern const struct decoder heap_decoder;
extern const struct track_type heap_tracks;
extern const struct event_fields heap_fields[];
extern const struct sql_definition heap_sql[];
extern const struct summarizer heap_summarizer;
extern const struct event_schema heap_events;
extern const struct analyzer heap_analyzer;

const struct feature heap_feature = {
	.name = "heap",
	.options = &heap_option_group,
	.source = &heap_source,
	.decoder = &heap_decoder,
	.events = &heap_events,
	.analyzer = &heap_analyzer,
	.tracks = &heap_tracks,
	.fields = heap_fields,
	.sql = heap_sql,
	.summarizer = &heap_summarizer,
};
