/* The formats that -o writes. Adding one is a file, and a row in export.c. */
#pragma once

#include "analysis/summary.h"
#include "model/sink.h"
#include "os/output_file.h"

/* All of it outlives the export. */
struct export_request {
	struct output_file *file;
	struct results *results;
	const struct view_options *options;
};

struct export_format {
	const char *name; /* for --output-format */
	const char *endings[3];
	/*
	 * One of the two: a sink that writes as events come, or a function that writes at the end.
	 */
	struct sink *(*create_sink)(const struct export_request *request);
	bool (*write)(const struct export_request *request, struct error *error);
	bool holds_calls;   /* and not only a profile */
	bool groups_stacks; /* `write` puts them under a frame for each group of --group-by */
};

/* Ended by one without a name. */
extern const struct export_format export_formats[];

/* Both return NULL if there is none. */
const struct export_format *export_format_named(const char *name);
const struct export_format *export_format_for_path(const char *path);

/* The file gets its name when the sink has finished, or earlier if it is written as events come. */
struct sink *export_create(const struct export_format *format,
			   const struct export_request *request);

bool write_folded(const struct export_request *request, struct error *error);
bool write_pprof(const struct export_request *request, struct error *error);
bool write_svg(const struct export_request *request, struct error *error);
struct sink *create_html_report(const struct export_request *request);
struct sink *create_chrome_trace(const struct export_request *request);
struct sink *create_sqlite_export(const struct export_request *request);
