#include "cli/outputs.h"

#include "analysis/gaps.h"
#include "analysis/rests.h"
#include "base/units.h"
#include "cli/inputs.h"
#include "features/heap/sections.h"
#include "features/heap/text_heap.h"
#include "model/task_keys.h"
#include "output/summary_formats.h"

#define MAX_CHOICES 48
#define DEFAULT_FLUSH_EVENTS 1024
#define STANDARD_OUTPUT "-"

enum {
	OPTION_OUTPUT_FORMAT = 0x100,
	OPTION_FORMAT,
	OPTION_SUMMARY,
	OPTION_VIEW,
	OPTION_TYPE,
	OPTION_TOP,
	OPTION_GROUP_BY,
	OPTION_FLUSH_EVENTS,
	OPTION_SLOWER_THAN,
};

static const char *const summary_format_names[] = {"table", "json", "csv", NULL};
static void (*const summary_printers[])(FILE *, const struct summary *, size_t) = {
	print_summary_table,
	print_summary_json,
	print_summary_csv,
};

static const struct argp_option options[] = {
	{.doc = "Output:", .group = 10},
	{"output", 'o', "FILE", 0,
	 "Write FILE; may be repeated. Its ending picks the format: .pbpf, .pb.gz or .pprof, "
	 ".folded, .html (a page with flame graphs), .svg, .json (a Chrome trace), .sqlite"},
	{"output-format", OPTION_OUTPUT_FORMAT, "NAME", 0,
	 "The format of every -o, whatever its ending: pbpf, pprof, folded, html, svg, trace, "
	 "sqlite"},
	{"flush-events", OPTION_FLUSH_EVENTS, "N", 0,
	 "Flush a trace every N events (default 1024; 0 for only at the end)"},
	{"format", OPTION_FORMAT, "NAME", 0, "The summary's format: table (default), json or csv"},
	{"summary", OPTION_SUMMARY, "FILE", 0, "Write the summary to FILE, not to standard output"},
	{"view", OPTION_VIEW, "NAME", 0,
	 "Only one section: run, functions, callers, callees, lines, paths, blocks, off_cpu, "
	 "allocations, allocation_stacks, leaks, heap, peak, temporaries, types, mappings, sizes, "
	 "lifetimes, gc_lifetimes, gc, "
	 "coroutines, stall_causes, stalls, awaits, calls, slowest_calls, zones, slowest_zones, "
	 "frames, slowest_frames, messages, plots, "
	 "processes, containers, labels"},
	{"slower-than", OPTION_SLOWER_THAN, "TIME", 0,
	 "List only the calls, zones and runs that take this long, such as 10ms; the others count "
	 "in the "
	 "totals"},
	{"group-by", OPTION_GROUP_BY, "KEY[,KEY]", 0,
	 "Sum the time by labels of the program's, or by " TASK_KEYS_IN_WORDS},
	{"type", OPTION_TYPE, "NAME", 0,
	 "What stacks are weighted by: cpu (default), off_cpu (time blocked), wall (on and off "
	 "the CPU), alloc_space, alloc_objects, inuse_space or inuse_objects"},
	{"top", OPTION_TOP, "N", 0,
	 "Rows in each section (default: a few in a table, all in JSON and CSV)"},
	{0},
};

static const char *parse_view(const char *value)
{
	const char *names[MAX_CHOICES] = {"run"};

	for (size_t i = 0; summary_sections[i].name; i++)
		names[i + 1] = summary_sections[i].name;
	return names[parse_choice("--view", value, names)];
}

static const struct export_format *parse_export_format(const char *value)
{
	const char *names[MAX_CHOICES] = {0};

	for (size_t i = 0; export_formats[i].name; i++)
		names[i] = export_formats[i].name;
	return &export_formats[parse_choice("--output-format", value, names)];
}

__attribute__((noreturn)) static void refuse_ending(const char *path)
{
	auto_buffer struct buffer endings = {0};

	for (const struct export_format *format = export_formats; format->name; format++) {
		buffer_text(&endings, format->endings[0]);
		buffer_text(&endings, ", ");
	}
	usage_error("cannot tell a format from the name '%s'; end it in %sor give --output-format",
		    path, buffer_string(&endings));
}

static void settle_formats(struct outputs *outputs)
{
	if (outputs->forced_format && !outputs->files.count)
		usage_error("--output-format needs -o FILE");
	vec_for_each(output, &outputs->files) {
		output->format = outputs->forced_format ?: export_format_for_path(output->path);
		if (!output->format)
			refuse_ending(output->path);
		for (const struct output *other = outputs->files.items; other < output; other++)
			if (!strcmp(other->path, output->path))
				usage_error("-o %s is given twice", output->path);
		if (outputs->summary_path && !strcmp(outputs->summary_path, output->path))
			usage_error("-o and --summary both name %s", output->path);
	}
}

static void check_view(const struct view_options *chosen)
{
	const char *view = chosen->view ?: "";

	if ((!strcmp(view, "callers") || !strcmp(view, "callees")) && !view_has_functions(chosen))
		usage_error("--view %s needs 'profbpf report FILE --function NAME'", view);
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct outputs *outputs = state->input;
	u64 number;

	switch (key) {
	case ARGP_KEY_INIT:
		outputs->view.flush_events = DEFAULT_FLUSH_EVENTS;
		return 0;
	case 'o':
		outputs_add(outputs, value, NULL);
		return 0;
	case OPTION_OUTPUT_FORMAT:
		outputs->forced_format = parse_export_format(value);
		return 0;
	case OPTION_FORMAT:
		outputs->summary_format = parse_choice("--format", value, summary_format_names);
		return 0;
	case OPTION_SUMMARY:
		outputs->summary_path = value;
		return 0;
	case OPTION_VIEW:
		outputs->view.view = parse_view(value);
		return 0;
	case OPTION_GROUP_BY:
		append_label_keys(&outputs->group_keys, "--group-by", value);
		outputs->view.group_by = buffer_string(&outputs->group_keys);
		return 0;
	case OPTION_TYPE:
		outputs->type = parse_profile_type(value);
		return 0;
	case OPTION_TOP:
		if (!parse_number(value, 1, UINT32_MAX, &number))
			usage_error("--top takes a number of rows, 1 or more, not '%s'", value);
		outputs->view.top = number;
		return 0;
	case OPTION_FLUSH_EVENTS:
		if (!parse_number(value, 0, UINT32_MAX, &number))
			usage_error("--flush-events takes a number of events, or 0, not '%s'",
				    value);
		outputs->view.flush_events = number;
		return 0;
	case OPTION_SLOWER_THAN:
		outputs->slower_than_ns = parse_duration_option("--slower-than", value);
		return 0;
	case ARGP_KEY_END:
		settle_formats(outputs);
		check_view(&outputs->view);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

const struct argp outputs_argp = {options, parse_option};

void outputs_add(struct outputs *outputs, const char *path, const struct export_format *format)
{
	vec_push(&outputs->files, {xstrdup(path), format, NULL});
}

bool is_standard_output(const char *path)
{
	return !strcmp(path, STANDARD_OUTPUT) || !strcmp(path, "/dev/stdout");
}

static struct output_file *create_file(const struct outputs *outputs, const char *path,
				       struct error *error)
{
	struct output_file *file = output_file_create(path, error);

	if (file)
		output_file_limit(file, &outputs->inputs);
	return file;
}

bool outputs_open(struct outputs *outputs, struct stream *stream, struct error *error)
{
	const char *summary_path = outputs->summary_path ?: STANDARD_OUTPUT;

	stream->results.type = outputs->type;
	stream->results.slower_than_ns = outputs->slower_than_ns;
	if (outputs->is_streamed_to_standard_output && !outputs->summary_path)
		summary_path = NULL;
	vec_for_each(output, &outputs->files) {
		output->file = create_file(outputs, output->path, error);
		if (!output->file)
			return false;
		stream_add_sink(stream, export_create(output->format,
						      &(struct export_request){output->file,
									       &stream->results,
									       &outputs->view}));
		if (is_standard_output(output->path) && !outputs->summary_path)
			summary_path = NULL;
	}
	if (summary_path)
		outputs->summary_file = create_file(outputs, summary_path, error);
	return !summary_path || outputs->summary_file;
}

bool outputs_view_waits(const struct outputs *outputs)
{
	const char *view = outputs->view.view ?: "";

	return !strcmp(view, "off_cpu") || !strcmp(view, "blocks");
}

bool outputs_check(const struct outputs *outputs, const struct run *run, struct error *error)
{
	const struct section *section = find_section(outputs->view.view ?: "");

	if (section && section_lacks(section, run))
		return error_set(error, "--view %s needs a recording made with %s", section->name,
				 section_lacks(section, run));
	if (outputs->slower_than_ns && !run_has_traces(run))
		return error_set(
			error,
			"--slower-than needs a recording made with --calls, --zones or --coro");
	vec_for_each(output, &outputs->files)
		if (!run_has_profile(run) && !output->format->holds_calls)
			return error_set(
				error,
				"%s would be empty with --no-cpu; what probes record goes to "
				".pbpf, .json and .sqlite",
				output->path);
	return true;
}

static bool print_summary(struct outputs *outputs, const struct results *results,
			  struct error *error)
{
	struct summary summary;

	summary_init(&summary, results, &outputs->view);
	summary_printers[outputs->summary_format](
		output_file_stream(outputs->summary_file), &summary,
		outputs->summary_path ? 0 : terminal_width(STDOUT_FILENO));
	summary_deinit(&summary);
	return output_file_finish(outputs->summary_file, error);
}

/* For when the summary, which would tell of them, has no place for it. */
static void tell_of_losses_and_notes(const struct results *results)
{
	auto_free char *rests = describe_rests(&results->run);
	auto_free char *gaps = describe_gaps(results);
	auto_free char *garbage = describe_garbage(results);

	if (rests)
		say("Note: %s", rests);
	if (gaps)
		say("The figures are lower bounds: %s", gaps);
	if (results->quality.largest_scaled_wait)
		say("Note: under load, short waits were sampled, so their times are estimates");
	if (calls_are_estimated(&results->calls))
		say("Note: the probes were in only at times, so their figures "
		    "are estimates");
	if (results->heap.methods >> 1)
		say("Note: the figures of memory are estimates");
	if (garbage)
		say("Note: %s", garbage);
	if (results_doubt_leaks(results))
		say("Warning: " UNSURE_LEAKS);
	if (results->quality.missed_by_stream)
		say("Note: " MISSED_BY_STREAM,
		    format_count(results->quality.missed_by_stream).text);
	vec_for_each(note, &results->quality.notes)
		say("Note: %s", catalog_string(&results->catalog, *note));
}

void warn_of_overhead(const struct results *results, const struct probe_costs *costs)
{
	auto_free char *warning = overhead_warning(&results->calls, costs, &results->run);

	say("Warning: %s", warning);
}

bool outputs_finish(struct outputs *outputs, struct stream *stream, struct error *error)
{
	/* The files go first: whoever sees the summary may take them to be there. */
	bool wrote = stream_finish(stream, error);
	bool printed = !outputs->summary_file ||
		       print_summary(outputs, &stream->results, wrote ? error : NULL);

	if (!outputs->summary_file ||
	    summary_printers[outputs->summary_format] == print_summary_csv)
		tell_of_losses_and_notes(&stream->results);
	if ((!outputs->summary_file || outputs->summary_format) &&
	    overhead_is_notable(&stream->results.calls.costs))
		warn_of_overhead(&stream->results, &stream->results.calls.costs);
	/* Only the run itself tells whether it could follow the frees. */
	return wrote && printed && results_check_type(&stream->results, error);
}

void outputs_announce(const struct outputs *outputs, const struct run *run)
{
	const struct output *recording = NULL, *pprof = NULL, *page = NULL;

	vec_for_each(output, &outputs->files) {
		if (is_standard_output(output->path))
			continue;
		say("Saved %s", output->path);
		if (output->format == export_format_named("pbpf"))
			recording = output;
		else if (output->format == export_format_named("pprof"))
			pprof = output;
		else if (output->format == export_format_named("html"))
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
	buffer_deinit(&outputs->group_keys);
	output_file_destroy(outputs->summary_file);
}
