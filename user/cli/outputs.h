/* The options that say what to print and what to write, and the files behind them. */
#pragma once

#include "cli/cli.h"
#include "output/export.h"
#include "pipeline/stream.h"

struct output {
	char *path;
	const struct export_format *format;
	struct output_file *file;
};

/* A zeroed one has the defaults. */
struct outputs {
	VEC(struct output) files;
	const struct export_format *forced_format;
	int summary_format;
	const char *summary_path;
	struct output_file *summary_file; /* NULL if an export takes standard output */
	struct view_options view;
	struct buffer group_keys; /* which that points to */
	enum profile_type type;
	u64 slower_than_ns;
	bool is_streamed_to_standard_output;
	struct audience inputs; /* of a conversion */
};

/* Its input is a struct outputs. */
extern const struct argp outputs_argp;

void outputs_add(struct outputs *outputs, const char *path, const struct export_format *format);
/* Creates the files, so that a bad path fails before any work, and adds their sinks. */
bool outputs_open(struct outputs *outputs, struct stream *stream, struct error *error);
/* Fails if an option asks for what the run does not record. */
bool outputs_check(const struct outputs *outputs, const struct run *run, struct error *error);
bool is_standard_output(const char *path);
bool outputs_view_waits(const struct outputs *outputs);
/*
 * Prints the summary and finishes the files. One failure does not keep the rest from being written.
 */
bool outputs_finish(struct outputs *outputs, struct stream *stream, struct error *error);
/* Names the files on standard error, with a command to look at them. */
void outputs_announce(const struct outputs *outputs, const struct run *run);
/* After the stream, whose sinks use the files. */
void outputs_deinit(struct outputs *outputs);
void warn_of_overhead(const struct results *results, const struct probe_costs *costs);
