#include "features/coroutines/options.h"
#include "model/event_fields.h"

extern const struct track_type coroutines_tracks;
extern const struct event_fields coroutines_fields[];
extern const struct sql_definition coroutines_sql[];
extern const struct summarizer coroutines_summarizer;
extern const struct source coroutines_source;
extern const struct decoder coroutines_decoder;

const struct feature coroutines_feature = {
	.name = "coroutines",
	.options = &coroutines_option_group,
	.tracks = &coroutines_tracks,
	.fields = coroutines_fields,
	.sql = coroutines_sql,
	.summarizer = &coroutines_summarizer,
	.source = &coroutines_source,
	.decoder = &coroutines_decoder,
};
