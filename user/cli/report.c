/* profbpf report: summarize, convert, check or dump files. */
#include <sys/stat.h>

#include "analysis/facts.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/arguments.h"
#include "cli/inputs.h"
#include "cli/outputs.h"
#include "output/json/event_dump.h"
#include "recording/archive.h"

static const struct command_line command = {
	"profbpf report", IN_REPORT, "FILE...",
	"Summarizes, merges or converts recordings, pprof profiles and folded stacks. Needs no "
	"root, and none of the target's files. FILE may be a daemon's directory, or - for standard "
	"input.\v"
	"With --function, the summary also shows its callers, callees and source lines."};

static bool is_same_file(const char *input, const char *output)
{
	struct stat read, written;

	return !(strcmp(input, "-") ? stat(input, &read) : fstat(STDIN_FILENO, &read)) &&
	       !(strcmp(output, "-") ? stat(output, &written) : fstat(STDOUT_FILENO, &written)) &&
	       S_ISREG(read.st_mode) && read.st_dev == written.st_dev &&
	       read.st_ino == written.st_ino;
}

static void refuse_overwriting(const struct options *options, const char *output)
{
	vec_for_each(input, &options->operands)
		if (is_same_file(*input, output))
			usage_error(
				"will not write over %s, which is being read; choose another name",
				*input);
}

static void check_options(const struct options *options)
{
	const struct output_options *output = &options->output;
	bool shapes_output = output->paths.count || output->summary_path ||
			     strcmp(output->summary_format, "table") != 0 || output->view.view ||
			     output->view.top || output->view.group_by || output->type;

	if (!options->operands.count)
		usage_error("report needs a file, such as one that 'sudo profbpf -p PID' saved");
	if (output->checks && (output->dumps || shapes_output || output->slower_than_ns ||
			       selection_narrows(&options->selection)))
		usage_error(
			"--check reads whole files and writes none, so it takes no other option");
	if (output->dumps && shapes_output)
		usage_error("--dump prints events in place of a summary or files; it takes only "
			    "the options that select");
	vec_for_each(path, &output->paths)
		refuse_overwriting(options, *path);
	if (output->summary_path)
		refuse_overwriting(options, output->summary_path);
}

static bool dump(struct replay_request request, struct outputs *outputs, struct stream *stream,
		 struct error *error)
{
	outputs->summary_file = output_file_create("-", error);
	stream->results.slower_than_ns = outputs->options->slower_than_ns;
	if (!outputs->summary_file)
		return false;
	stream_add_sink(stream, event_dump_create(outputs->summary_file, &stream->results));
	/* A bar would be drawn amid the events. */
	return (isatty(STDOUT_FILENO) ? replay(&request, stream, error)
				      : load_request(request, stream, error)) &&
	       stream_finish(stream, error);
}

static bool summarize(struct replay_request request, struct outputs *outputs, struct stream *stream,
		      struct error *error)
{
	outputs->inputs = audience_of_inputs(request.paths, request.path_count);
	if (!outputs_open(outputs, stream, error) || !load_request(request, stream, error) ||
	    !outputs_check(outputs, &stream->results.run, error) ||
	    !outputs_finish(outputs, stream, error))
		return false;
	/* The user chose the names, so only someone at a terminal needs them repeated. */
	if (isatty(STDERR_FILENO))
		outputs_announce(outputs, &stream->results.run);
	return true;
}

static void print_contents(const struct results *results)
{
	u64 samples = results->samples.total.count;
	SCOPED(remarks) remarks;

	remarks_init(&remarks, results);
	printf("%s sample%s%s%s", format_count(samples).text, plural(samples),
	       buffer_string(&remarks.span_counts), buffer_string(&remarks.other_counts));
	if (run_duration(&results->run))
		printf(" in %s", format_duration(run_duration(&results->run)).text);
	putchar('\n');
}

static bool print_verdict(const char *path, const struct results *results, u64 stray_bytes)
{
	const struct run *run = &results->run;
	const u64 *lost = results->quality.lost;
	u64 damaged = lost[LOSS_DAMAGED_BATCH];
	bool is_damaged = run->damaged_batches || stray_bytes || lost[LOSS_STRAY_LINE];

	text_print(stdout, path);
	printf(": %s; ", is_damaged ? "damaged" : run->truncated ? "cut short" : "whole");
	print_contents(results);
	if (run->damaged_batches)
		printf("  %s damaged batch%s with %s event%s; names defined there show as "
		       "[unknown]\n",
		       format_count(run->damaged_batches).text,
		       run->damaged_batches == 1 ? "" : "es", format_count(damaged).text,
		       plural(damaged));
	if (run->truncated)
		printf("  all after %s is missing, as the recording was cut short\n",
		       format_utc(run->end_time).text);
	for (enum loss_cause cause = 0; cause < LOSS_CAUSE_LIMIT; cause++)
		if (lost[cause] && cause != LOSS_DAMAGED_BATCH && cause != LOSS_STRAY_LINE)
			printf("  lost while recording, which is no fault of the file: %s %s\n",
			       format_count(lost[cause]).text, loss_cause_name(cause)->meaning);
	vec_for_each(note, &results->quality.notes) {
		fputs("  note: ", stdout);
		text_print(stdout, catalog_string(&results->catalog, *note));
		putchar('\n');
	}
	return !is_damaged && !run->truncated;
}

static bool check_file(const char *path)
{
	static const struct selection everything;
	struct error error;
	u64 stray_bytes = 0;
	struct replay_request request = {&path, 1, &everything, .stray_bytes = &stray_bytes};
	auto_buffer struct buffer faults = {0};
	SCOPED(stream) stream;

	stream_init(&stream);
	for_each_feature(feature)
		if (feature->analyzer && feature->analyzer->create_checker)
			stream_add_sink(&stream, feature->analyzer->create_checker(&stream.results,
										   &faults));
	if (!load_request(request, &stream, &error)) {
		fail_with(&error);
		return false;
	}

	bool is_whole = print_verdict(path, &stream.results, stray_bytes);

	is_whole &= stream_finish(&stream, &error);
	fputs(buffer_string(&faults), stdout);
	return is_whole;
}

static bool check_directory(const char *path)
{
	SCOPED(archive) archive;
	bool all_whole = archive_init(&archive, path, NULL) && archive.files.count;

	for (size_t i = 0; i < archive.files.count; i++) {
		auto_free char *file = archive_path(&archive, i);

		all_whole &= check_file(file);
	}
	if (!archive.files.count)
		check_file(path); /* which says why */
	return all_whole;
}

/* --check: reads each file to its end, and says what is missing from it. */
static int check_files(const char *const *paths, size_t count)
{
	struct error error;
	bool all_whole = true;

	for (size_t i = 0; i < count; i++) {
		all_whole &= (is_directory(paths[i]) ? check_directory : check_file)(paths[i]);
		if (fflush(stdout)) {
			error_errno(&error, "cannot write standard output");
			return fail_with(&error);
		}
	}
	return all_whole ? EXIT_DONE : EXIT_FAILED;
}

int run_report(int argc, char **argv)
{
	auto_options struct options *options = parse_arguments(&command, argc, argv);
	struct replay_request request = {options->operands.items, options->operands.count,
					 &options->selection};
	SCOPED(outputs) outputs;
	SCOPED(stream) stream;
	struct error error;

	outputs_init(&outputs, &options->output);
	check_options(options);
	stream_init(&stream);
	if (options->output.checks)
		return check_files(request.paths, request.path_count);
	if (!(options->output.dumps ? dump : summarize)(request, &outputs, &stream, &error))
		return fail_with(&error);
	return EXIT_DONE;
}
