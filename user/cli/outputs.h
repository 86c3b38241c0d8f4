/* What a command prints and writes, and the files behind that. */
#pragma once

#include "cli/cli.h"
#include "options/options.h"
#include "output/format.h"
#include "pipeline/stream.h"

struct output {
	char *path;
	const struct output_format *format;
	struct output_file *file;
};

struct outputs {
	const struct output_options *options;
	VEC(struct output) files;
	struct output_file *summary_file; /* NULL if an export takes standard output */
	struct audience inputs;		  /* of a conversion */
};

/* Exits with a usage error if the options do not go together. */
void outputs_init(struct outputs *outputs, const struct output_options *options);
void outputs_add(struct outputs *outputs, const char *path, const struct output_format *format);
/* It will be readable by no more users than the inputs are. */
struct output_file *outputs_create_file(const struct outputs *outputs, const char *path,
					struct error *error);
/* Creates the files, so that a bad path fails before any work, and adds their sinks. */
bool outputs_open(struct outputs *outputs, struct stream *stream, struct error *error);
/* Fails if an option asks for what the run does not record. */
bool outputs_check(const struct outputs *outputs, const struct run *run, struct error *error);
bool is_standard_output(const char *path);
/* Prints the summary and finishes the files. If one fails, the others are still written. */
bool outputs_finish(struct outputs *outputs, struct stream *stream, struct error *error);
/* Names the files on standard error, with a command to look at them. */
void outputs_announce(const struct outputs *outputs, const struct run *run);
/* After the stream, whose sinks use the files. */
void outputs_deinit(struct outputs *outputs);
void warn_of_overhead(const struct results *results, const struct probe_costs *costs);
