#include "features/cpu/options.h"
#include "model/event_fields.h"

extern const struct source cpu_source;
extern const struct decoder cpu_decoder;
extern const struct track_type cpu_tracks;
extern const struct event_fields cpu_fields[];
extern const struct sql_definition cpu_sql[];
extern const struct summarizer cpu_summarizer;
extern const struct event_schema cpu_events;
extern const struct analyzer cpu_analyzer;

const struct feature cpu_feature = {
	.name = "cpu",
	.options = &cpu_option_group,
	.source = &cpu_source,
	.decoder = &cpu_decoder,
	.events = &cpu_events,
	.analyzer = &cpu_analyzer,
	.tracks = &cpu_tracks,
	.fields = cpu_fields,
	.sql = cpu_sql,
	.summarizer = &cpu_summarizer,
};
