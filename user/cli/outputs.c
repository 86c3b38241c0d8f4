#include "cli/outputs.h"

#include "base/text.h"

static void check_paths(const struct output_options *options)
{
	const char *summary = options->summary_path, *stream = options->stream_to;

	vec_for_each(path, &options->paths) {
		for (const char **other = options->paths.items; other < path; other++)
			if (!strcmp(*other, *path))
				usage_error("-o %s is given twice", *path);
		if (summary && !strcmp(summary, *path))
			usage_error("-o and --summary both name %s", *path);
		if (stream && !strcmp(stream, *path))
			usage_error("-o and --stream both name %s", *path);
	}
	if (summary && stream && !strcmp(summary, stream))
		usage_error("--summary and --stream both name %s", stream);
}

void outputs_init(struct outputs *outputs, const struct output_options *options)
{
	const char *view = options->view.view ?: "";

	*outputs = (struct outputs){options};
	if (options->forced_format && !options->paths.count)
		usage_error("--output-format needs -o FILE");
	vec_for_each(path, &options->paths) {
		outputs_add(outputs, *path,
			    options->forced_format ? output_format_named(options->forced_format)
						   : output_format_for_path(USE_EXPORT, *path));
		if (!vec_last(&outputs->files)->format)
			usage_error("cannot tell a format from the name '%s'; end it in %s, or "
				    "give --output-format",
				    *path, list_endings(USE_EXPORT, false));
	}
	check_paths(options);
	if (find_section(view) && find_section(view)->needs_function &&
	    !view_has_functions(&options->view))
		usage_error("--view %s needs 'profbpf report FILE --function NAME'", view);
}

void outputs_add(struct outputs *outputs, const char *path, const struct output_format *format)
{
	vec_push(&outputs->files, {xstrdup(path), format});
}

bool is_standard_output(const char *path)
{
	return !strcmp(path, "-") || !strcmp(path, "/dev/stdout");
}

struct output_file *outputs_create_file(const struct outputs *outputs, const char *path,
					struct error *error)
{
	struct output_file *file = output_file_create(path, error);

	if (file)
		file->inputs = outputs->inputs;
	return file;
}

bool outputs_open(struct outputs *outputs, struct stream *stream, struct error *error)
{
	const struct output_options *options = outputs->options;
	bool takes_stdout = is_standard_output(options->stream_to ?: "");

	stream->results.type = weight_type_named(options->type);
	stream->results.slower_than_ns = options->slower_than_ns;
	vec_for_each(output, &outputs->files) {
		output->file = outputs_create_file(outputs, output->path, error);
		if (!output->file)
			return false;

		struct export_request request = {output->file, &stream->results, &options->view};

		stream_add_sink(stream, export_create(output->format, &request));
		takes_stdout |= is_standard_output(output->path);
	}
	if (takes_stdout && !options->summary_path)
		return true;
	outputs->summary_file = outputs_create_file(outputs, options->summary_path ?: "-", error);
	return outputs->summary_file;
}

bool outputs_check(const struct outputs *outputs, const struct run *run, struct error *error)
{
	const struct section *section = find_section(outputs->options->view.view ?: "");
	auto_free char *switches = list_options(OPTION_TRACES, false);

	if (section && section_missing_option(section, run))
		return error_set(error, "--view %s needs a recording made with %s", section->name,
				 section_missing_option(section, run));
	if (outputs->options->slower_than_ns && !run_has_traces(run))
		return error_set(error, "--slower-than needs a recording made with %s", switches);
	vec_for_each(output, &outputs->files)
		if (!run_has_profile(run) && !output->format->holds_events)
			return error_set(error,
					 "%s would be empty with --no-cpu; what probes record goes "
					 "to .pbpf, .json and .sqlite",
					 output->path);
	return true;
}

/* For when the summary, which would report them, has no place for them. */
static void report_losses_and_notes(const struct results *results)
{
	auto_free char *lines = describe_run_briefly(results);

	for (char *rest = lines, *line; *(line = strsep(&rest, "\n"));)
		say("%s", line);
}

void warn_of_overhead(const struct results *results, const struct probe_costs *costs)
{
	auto_free char *warning = describe_overhead(results, costs);

	say("Warning: %s", warning);
}

bool outputs_finish(struct outputs *outputs, struct stream *stream, struct error *error)
{
	const struct output_options *options = outputs->options;
	const struct results *results = &stream->results;
	struct output_file *file = outputs->summary_file;
	/* The files go first: whoever sees the summary may take them to be there. */
	bool wrote = stream_finish(stream, error);

	if (file) {
		print_summary_as(options->summary_format, file->stream, results, &options->view,
				 options->summary_path ? 0 : terminal_width(STDOUT_FILENO));
		wrote &= output_file_finish(file, wrote ? error : NULL);
	}
	if (!file || output_format_named(options->summary_format)->omits_notes)
		report_losses_and_notes(results);
	if ((!file || strcmp(options->summary_format, "table") != 0) &&
	    overhead_is_notable(&results->probe_costs))
		warn_of_overhead(results, &results->probe_costs);
	/* Only after the run is it known whether frees could be tracked. */
	return wrote && results_check_type(results, error);
}

void outputs_announce(const struct outputs *outputs, const struct run *run)
{
	const struct output *recording = NULL, *pprof = NULL, *page = NULL;

	vec_for_each(output, &outputs->files) {
		if (is_standard_output(output->path))
			continue;
		say("Saved %s", output->path);
		if (output->format == output_format_named("pbpf"))
			recording = output;
		else if (output->format == output_format_named("pprof"))
			pprof = output;
		else if (output->format == output_format_named("html"))
			page = output;
	}

	auto_free char *path = shell_quote(pprof ? pprof->path : recording ? recording->path : "");

	if (page)
		say("Next: open %s in a browser", page->path);
	else if (pprof)
		say("Next: go tool pprof -http=localhost:8080 %s", path);
	else if (recording)
		say("Next: profbpf report %s -o %s", path,
		    run_has_traces(run) ? "trace.json" : "profile.html");
}

void outputs_deinit(struct outputs *outputs)
{
	vec_for_each(output, &outputs->files) {
		output_file_destroy(output->file);
		free(output->path);
	}
	vec_deinit(&outputs->files);
	output_file_destroy(outputs->summary_file);
}
