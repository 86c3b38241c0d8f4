/* profbpf report: summarize, convert, check or dump files. */
#include <sys/stat.h>

#include "cli/outputs.h"
#include "cli/report_check.h"
#include "output/json/event_dump.h"

enum { OPTION_CHECK = 0x400, OPTION_DUMP };

struct report_options {
	VEC(const char *) paths;
	struct selection selection;
	struct outputs outputs;
	bool checks, dumps;
};

static bool is_same_file(const char *input, const char *output)
{
	struct stat read, written;

	return !(strcmp(input, "-") ? stat(input, &read) : fstat(STDIN_FILENO, &read)) &&
	       !(strcmp(output, "-") ? stat(output, &written) : fstat(STDOUT_FILENO, &written)) &&
	       S_ISREG(read.st_mode) && read.st_dev == written.st_dev &&
	       read.st_ino == written.st_ino;
}

static void refuse_overwriting(const struct report_options *options, const char *output)
{
	vec_for_each(input, &options->paths)
		if (is_same_file(*input, output))
			usage_error(
				"will not write over %s, which is being read; choose another name",
				*input);
}

static void check_options(const struct report_options *options)
{
	const struct outputs *outputs = &options->outputs;
	bool shapes_output = outputs->files.count || outputs->summary_path ||
			     outputs->summary_format || outputs->view.view || outputs->view.top ||
			     outputs->view.group_by || outputs->type;

	if (options->checks && (options->dumps || shapes_output || outputs->slower_than_ns ||
				selection_narrows(&options->selection)))
		usage_error(
			"--check reads whole files and writes none, so it takes no other option");
	if (options->dumps && shapes_output)
		usage_error(
			"--dump prints events in place of a summary or files; it takes only the "
			"options that select");
	vec_for_each(output, &outputs->files)
		refuse_overwriting(options, output->path);
	if (outputs->summary_path)
		refuse_overwriting(options, outputs->summary_path);
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct report_options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->selection;
		state->child_inputs[1] = &options->outputs;
		options->outputs.view.functions = &options->selection.functions;
		return 0;
	case OPTION_CHECK:
		options->checks = true;
		return 0;
	case OPTION_DUMP:
		options->dumps = true;
		return 0;
	case ARGP_KEY_ARG:
		vec_push(&options->paths, value);
		return 0;
	case ARGP_KEY_NO_ARGS:
		usage_error("report needs a file, such as one that 'sudo profbpf -p PID' saved");
	case ARGP_KEY_END:
		check_options(options);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp_option report_options[] = {
	{.doc = "In place of the summary:", .group = 20},
	{"check", OPTION_CHECK, NULL, 0,
	 "Say what is missing from each file; exit with 1 if one is damaged or cut short"},
	{"dump", OPTION_DUMP, NULL, 0, "Print the events as JSON Lines"},
	{0},
};
static const struct argp_child children[] = {{&selection_argp}, {&outputs_argp}, {0}};
static const struct argp report_argp = {
	.options = report_options,
	.parser = parse_option,
	.args_doc = "FILE...",
	.doc = "Summarizes, merges or converts recordings, pprof profiles and folded stacks. Needs "
	       "no "
	       "root, and none of the target's files. FILE may be a daemon's directory, or - for "
	       "standard input.\v"
	       "With --function, the summary also shows its callers, callees and source lines.",
	.children = children,
};

static bool load(const struct report_options *options, struct stream *stream, struct error *error)
{
	return load_files(options->paths.items, options->paths.count, &options->selection, stream,
			  error);
}

static bool dump(struct report_options *options, struct stream *stream, struct error *error)
{
	struct output_file *file = output_file_create("-", error);
	struct replay_request request = {options->paths.items, options->paths.count,
					 &options->selection};

	options->outputs.summary_file = file;
	stream->results.slower_than_ns = options->outputs.slower_than_ns;
	if (!file)
		return false;
	stream_add_sink(stream, event_dump_create(file, &stream->results));
	/* A bar would be drawn amid the events. */
	return (isatty(STDOUT_FILENO) ? replay(&request, stream, error)
				      : load(options, stream, error)) &&
	       stream_finish(stream, error);
}

static bool summarize(struct report_options *options, struct stream *stream, struct error *error)
{
	options->outputs.inputs = audience_of_inputs(options->paths.items, options->paths.count);
	if (!outputs_open(&options->outputs, stream, error) || !load(options, stream, error) ||
	    !outputs_check(&options->outputs, &stream->results.run, error) ||
	    !outputs_finish(&options->outputs, stream, error))
		return false;
	/* The user chose the names, so only someone who watches needs to hear them again. */
	if (isatty(STDERR_FILENO))
		outputs_announce(&options->outputs, &stream->results.run);
	return true;
}

int run_report(int argc, char **argv)
{
	struct report_options options = {0};
	struct stream stream;
	struct error error;
	int status = EXIT_DONE;

	parse_arguments(&report_argp, "profbpf report", argc, argv, &options);
	stream_init(&stream);
	if (options.checks)
		status = check_files(options.paths.items, options.paths.count);
	else if (!(options.dumps ? dump : summarize)(&options, &stream, &error))
		status = fail_with(&error);
	stream_deinit(&stream);
	outputs_deinit(&options.outputs);
	selection_deinit(&options.selection);
	vec_deinit(&options.paths);
	return status;
}
