/* profbpf report: summarize or convert recordings. */
#include "cli/outputs.h"
#include "os/input_file.h"
#include "recording/reader.h"

struct report_options {
	VEC(const char *) paths;
	struct outputs outputs;
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct report_options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->outputs;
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

static const struct argp_child children[] = {{&outputs_argp}, {0}};
static const struct argp report_argp = {
	.parser = parse_option,
	.args_doc = "FILE...",
	.doc = "Summarizes or converts recordings. Needs no root, and none of the target's files.",
	.children = children,
};

static bool report(struct report_options *options, struct stream *stream, struct reader *reader,
		   struct error *error)
{
	vec_for_each(path, &options->paths) {
		int fd = input_file_open(*path, error);

		if (fd < 0 || !reader_add(reader, fd, *path, error))
			return false;
	}
	stream->results.run = reader_run(reader);
	if (!outputs_open(&options->outputs, stream, error))
		return false;
	for (const struct event *event; (event = reader_next(reader));)
		stream_deliver(stream, event);
	stream->results.run = reader_run(reader);
	return outputs_finish(&options->outputs, stream, error);
}

int run_report(int argc, char **argv)
{
	struct report_options options = {0};
	struct stream stream;
	struct error error;
	int status = EXIT_DONE;

	parse_arguments(&report_argp, "profbpf report", argc, argv, &options);
	stream_init(&stream);

	struct reader *reader = reader_create(&stream.results.catalog);

	if (report(&options, &stream, reader, &error))
		outputs_announce(&options.outputs);
	else
		status = fail_with(&error);
	reader_destroy(reader);
	stream_deinit(&stream);
	outputs_deinit(&options.outputs);
	vec_deinit(&options.paths);
	return status;
}
