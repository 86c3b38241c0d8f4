/*
 * An output is a way to write a run: as a file for -o, as its summary, or as a comparison. It goes
 * by descriptions alone, and so knows no feature:
 *
 *   sections and facts   analysis/summary.h        stacks and weights   analysis/weight_type.h
 *   single events        model/event_fields.h      timelines            analysis/track.h
 *
 * To add one:
 *   1. Make a folder in user/output/ that defines NAME_format, and list that in formats.c.
 *   2. Describe it in docs/. Options, help, errors and completion have it from then on.
 */
#pragma once

#include "analysis/summary.h"
#include "model/sink.h"
#include "os/output_file.h"
#include "output/diff_formats.h"

/* All of it outlives the export. */
struct export_request {
	struct output_file *file;
	struct results *results;
	const struct view_options *options;
};

/* It has the functions for the uses that it serves. Write errors stay in the stream. */
struct output_format {
	const char *name;
	const char *endings[3]; /* of the files that get it by default */
	const char *hint;	/* for --help, if its ending does not say what it is */

	/* For -o, one of the two: a sink that writes as events come, or a function for the end. */
	struct sink *(*create_sink)(const struct export_request *request);
	void (*write)(const struct export_request *request);
	bool holds_events;  /* and not only a profile */
	bool groups_stacks; /* `write` puts them under a frame for each group of --group-by */

	/* `width` is the terminal's, in columns; 0 if the output is no terminal. */
	void (*print_summary)(FILE *out, const struct summary *summary, size_t width);
	void (*print_diff)(FILE *out, const struct diff *diff, struct diff_layout layout);
	bool omits_notes; /* so they go to standard error */
};

enum output_use { USE_EXPORT, USE_SUMMARY, USE_DIFF };

/* All three return NULL if there is none. */
const struct output_format *output_format_at(enum output_use use, size_t index);
const struct output_format *output_format_named(const char *name);
const struct output_format *output_format_for_path(enum output_use use, const char *path);
/* ".pbpf, .pb.gz"; `at_length` adds each one's hint or other ending. The caller frees it. */
char *list_endings(enum output_use use, bool at_length);

/* In the format of that name. `width` is as for its print_summary(). */
void print_summary_as(const char *name, FILE *out, const struct results *results,
		      const struct view_options *options, size_t width);

/* The file gets its name when the sink has finished, or earlier if it is written as events come. */
struct sink *export_create(const struct output_format *format,
			   const struct export_request *request);
