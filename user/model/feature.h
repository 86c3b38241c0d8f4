/*
 * A feature is one thing that profbpf records, from its options to its sections. All of it is in
 * user/features/NAME/. The core reaches it through this struct alone, and any member may be NULL.
 *
 * To add one:
 *   1. Make the folder, with a feature.c that defines NAME_feature, and list it in features.c.
 *   2. Give it the parts that it needs. The header that is named beside each says how.
 *   3. Put what other features and runtimes may use into NAME.h, events.h or hooks.h.
 */
#pragma once

#include "base/common.h"

#define MAX_FEATURES 16

struct feature {
	const char *name;

	/* What the user can ask for: model/option.h. */
	const struct option_group *options;

	/* What it needs of BPF and the kernel: collect/source.h. */
	const struct source *source;

	/* What it reads from each thread's memory: process/thread_reader.h. */
	const struct thread_reader *thread_reader;

	/* How its records become events: pipeline/decoder.h. */
	const struct decoder *decoder;

	/* What those events mean: model/event.h. */
	const struct event_schema *events;
	const char *label_key; /* of a label that it adds to other events: model/own_labels.h */

	/* What they add up to: analysis/analyzer.h. */
	const struct analyzer *analyzer;

	/* What the summary says of them: analysis/section.h. */
	const struct summarizer *summarizer;

	/* How they appear on a timeline: analysis/track.h. */
	const struct track_type *tracks;

	/* How they are written one by one, and their tables in SQLite: model/event_fields.h. */
	const struct event_fields *fields;
	const struct sql_definition *sql;
};

/* For feature.c. Each part is defined in the file that is named for it. */
#define DECLARE_PARTS(name)                               \
	extern const struct source name##_source;         \
	extern const struct decoder name##_decoder;       \
	extern const struct event_schema name##_events;   \
	extern const struct analyzer name##_analyzer;     \
	extern const struct summarizer name##_summarizer; \
	extern const struct track_type name##_tracks;     \
	extern const struct event_fields name##_fields[]; \
	extern const struct sql_definition name##_sql[]

/* The members of a feature that has all of these, and `options` in the same file. */
#define USUAL_PARTS(feature)                                                  \
	.name = #feature, .options = &options, .source = &feature##_source,   \
	.decoder = &feature##_decoder, .events = &feature##_events,           \
	.analyzer = &feature##_analyzer, .summarizer = &feature##_summarizer, \
	.tracks = &feature##_tracks, .fields = feature##_fields

/* In the order in which their sections are shown, and ended by NULL. */
extern const struct feature *const features[];

#define for_each_feature(each) \
	for (const struct feature *const *row_ = features, *each; (each = *row_); row_++)

/* Its row in the table. The core keeps each feature's state in arrays of MAX_FEATURES. */
static inline size_t feature_index(const struct feature *feature)
{
	size_t index = 0;

	while (features[index] != feature)
		index++;
	return index;
}
