/* profbpf report: summarize or convert recordings. */
#include "cli/inputs.h"
#include "cli/outputs.h"

struct report_options {
	VEC(const char *) paths;
	struct selection selection;
	struct outputs outputs;
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct report_options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->selection;
		state->child_inputs[1] = &options->outputs;
		return 0;
	case ARGP_KEY_ARG:
		vec_push(&options->paths, value);
		return 0;
	case ARGP_KEY_NO_ARGS:
		usage_error("report needs a file, such as one that 'sudo profbpf -p PID' saved");
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp_child children[] = {{&selection_argp}, {&outputs_argp}, {0}};
static const struct argp report_argp = {
	.parser = parse_option,
	.args_doc = "FILE...",
	.doc = "Summarizes or converts recordings. Needs no root, and none of the target's files.",
	.children = children,
};

static bool report(struct report_options *options, struct stream *stream, struct error *error)
{
	return outputs_open(&options->outputs, stream, error) &&
	       load_files(options->paths.items, options->paths.count, &options->selection, stream,
			  error) &&
	       outputs_finish(&options->outputs, stream, error);
}

int run_report(int argc, char **argv)
{
	struct report_options options = {0};
	struct stream stream;
	struct error error;
	int status = EXIT_DONE;

	parse_arguments(&report_argp, "profbpf report", argc, argv, &options);
	stream_init(&stream);

	if (report(&options, &stream, &error))
		outputs_announce(&options.outputs);
	else
		status = fail_with(&error);
	stream_deinit(&stream);
	outputs_deinit(&options.outputs);
	selection_deinit(&options.selection);
	vec_deinit(&options.paths);
	return status;
}
