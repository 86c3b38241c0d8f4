/*
 * What the fuzzers of files share: bytes as a file, and the whole path from there to the outputs.
 */
#pragma once

#include <sys/mman.h>

#include "base/io.h"
#include "fuzz_target.h"
#include "output/format.h"
#include "pipeline/replay.h"

static inline int file_holding(const void *data, size_t size)
{
	int fd = memfd_create("input", 0);

	if (fd < 0 || !write_all(fd, data, size))
		abort();
	return fd;
}

static inline void print_everything(struct results *results)
{
	const char *pattern = "*a*";
	struct view_options options = {.group_by = "@comm,k",
				       .functions = &(pattern_list){&pattern, 1}};
	struct export_request request = {must_exist(output_file_create("/dev/null", NULL)), results,
					 &options};
	struct summary summary;

	tell_reach(results->catalog.stacks.count > 1, "stacks");
	summary_init(&summary, results, &options);
	output_format_named("table")->print_summary(request.file->stream, &summary, 80);
	output_format_named("json")->print_summary(request.file->stream, &summary, 0);
	output_format_named("csv")->print_summary(request.file->stream, &summary, 0);
	summary_deinit(&summary);
	output_format_named("folded")->write(&request);
	output_format_named("pprof")->write(&request);
	output_file_destroy(request.file);
}

/* Reads the bytes as this kind, whatever they look like. */
static inline void fuzz_import(enum input_kind kind, const u8 *data, size_t size)
{
	auto_close int fd = file_holding(data, size);
	struct results results;
	struct import import = {&results.catalog, .frequency_hz = size % 2 ? 99 : 0};
	enum input_kind identified;
	struct error error;

	results_init(&results);
	identify_input(fd, &identified, &error);
	if (import_file(&import, fd, kind, &error)) {
		results.run = import.run;
		vec_for_each(event, &import.events)
			results_take(&results, event);
		print_everything(&results);
	}
	vec_deinit(&import.events);
	results_deinit(&results);
}
