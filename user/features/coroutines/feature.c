#include "features/coroutines/options.h"
#include "model/event_fields.h"

extern const struct track_type coroutines_tracks;
extern const struct event_fields coroutines_fields[];
extern const struct sql_definition coroutines_sql[];
extern const struct summarizer coroutines_summarizer;
extern const struct source coroutines_source;
extern const struct decoder coroutines_decoder;
extern const struct event_schema coroutines_events;
extern const struct analyzer coroutines_analyzer;

const struct feature coroutines_feature = {
	.name = "coroutines",
	.options = &coroutines_option_group,
	.events = &coroutines_events,
	.label_key = "@coroutine", /* the name of the one that was running */
	.analyzer = &coroutines_analyzer,
	.tracks = &coroutines_tracks,
	.fields = coroutines_fields,
	.sql = coroutines_sql,
	.summarizer = &coroutines_summarizer,
	.source = &coroutines_source,
	.decoder = &coroutines_decoder,
};
