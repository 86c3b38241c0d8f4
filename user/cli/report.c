/* profbpf report: summarize, convert, check or dump files. */
#include <sys/stat.h>

#include "cli/arguments.h"
#include "cli/outputs.h"
#include "cli/report_check.h"
#include "output/json/event_dump.h"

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
	/* The user chose the names, so only someone who watches needs to hear them again. */
	if (isatty(STDERR_FILENO))
		outputs_announce(outputs, &stream->results.run);
	return true;
}

int run_report(int argc, char **argv)
{
	struct options *options = parse_arguments(&command, argc, argv);
	struct replay_request request = {options->operands.items, options->operands.count,
					 &options->selection};
	struct outputs outputs;
	struct stream stream;
	struct error error;
	int status = EXIT_DONE;

	outputs_init(&outputs, &options->output);
	check_options(options);
	stream_init(&stream);
	if (options->output.checks)
		status = check_files(request.paths, request.path_count);
	else if (!(options->output.dumps ? dump : summarize)(request, &outputs, &stream, &error))
		status = fail_with(&error);
	stream_deinit(&stream);
	outputs_deinit(&outputs);
	options_destroy(options);
	return status;
}
