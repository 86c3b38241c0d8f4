/* profbpf diff: what got worse and what got better. */
#include <strings.h>

#include "analysis/threshold.h"
#include "cli/inputs.h"
#include "os/output_file.h"
#include "output/diff_formats.h"

#define MAX_NAMED_FAILURES 10

typedef void diff_printer(FILE *out, const struct diff *diff, struct diff_layout layout);

enum { FORMAT_TABLE, FORMAT_JSON, FORMAT_CSV, FORMAT_SVG };

static const char *const format_names[] = {"table", "json", "csv", "svg", NULL};
static diff_printer *const printers[] = {print_diff_table, print_diff_json, print_diff_csv,
					 print_diff_svg};

struct diff_output {
	const char *path;
	int format;
	struct output_file *file;
};

struct diff_arguments {
	VEC(const char *) paths;
	const char *ranges[SIDE_COUNT];
	struct selection selection;
	struct diff_options options;
	VEC(struct diff_output) outputs; /* the summary comes last */
	struct diff_output summary;
	size_t top;
	enum profile_type type;
};

enum {
	OPTION_BEFORE = 0x400,
	OPTION_AFTER,
	OPTION_NORMALIZE,
	OPTION_PER,
	OPTION_FAIL_ABOVE,
	OPTION_FORMAT,
	OPTION_SUMMARY,
	OPTION_TYPE,
	OPTION_TOP
};

static const char *const range_options[] = {[BEFORE] = "--before", [AFTER] = "--after"};

static const struct argp_option options[] = {
	{.doc = "Comparison:", .group = 1},
	{"before", OPTION_BEFORE, "FROM..TO", 0,
	 "Only this range of BEFORE, such as 0s..10s or 03:10..03:15; an end may be left out"},
	{"after", OPTION_AFTER, "FROM..TO", 0, "Only this range of AFTER"},
	{"normalize", OPTION_NORMALIZE, "HOW", 0,
	 "Scale AFTER to BEFORE's duration (time), to its total (share), or not (none). The "
	 "default is none for two runs of a command, and time otherwise"},
	{"per", OPTION_PER, "FUNCTION", 0,
	 "Compare the cost for each call of a function that both sides traced with --calls"},
	{"fail-above", OPTION_FAIL_ABOVE, "PERCENT", 0,
	 "Exit with 3 if the total, or a function's self time, grew by more than this part of the "
	 "earlier total and by more than sampling noise; with 4 if the inputs cannot tell"},
	{.doc = "Output:", .group = 10},
	{"output", 'o', "FILE", 0,
	 "Write a red and blue flame graph (.svg), or .json or .csv; may be repeated"},
	{"format", OPTION_FORMAT, "NAME", 0,
	 "The summary's format: table (default), json, csv or svg"},
	{"summary", OPTION_SUMMARY, "FILE", 0, "Write the summary to FILE, not to standard output"},
	{"type", OPTION_TYPE, "NAME", 0,
	 "What is compared: cpu (default), off_cpu, wall, alloc_space, alloc_objects, inuse_space "
	 "or inuse_objects"},
	{"top", OPTION_TOP, "N", 0, "Rows in each list (default: a few in a table, else all)"},
	{0},
};

static int format_for_path(const char *path)
{
	const char *dot = strrchr(path, '.');

	for (int format = FORMAT_JSON; dot && format_names[format]; format++)
		if (!strcasecmp(dot + 1, format_names[format]))
			return format;
	usage_error("diff cannot write '%s'; end the name in .svg, .json or .csv", path);
}

static double parse_percent(const char *text)
{
	char *end;
	double percent = strtod(text, &end);

	if (end == text || end != text + strspn(text, "0123456789.") ||
	    (*end && strcmp(end, "%") != 0))
		usage_error("--fail-above takes a percentage such as 5 or 2.5, not '%s'", text);
	return percent / 100;
}

/* The selection for one side. It borrows all but its times from the common one. */
static struct selection selection_of(const struct diff_arguments *arguments, enum side side)
{
	struct selection selection = arguments->selection;
	const char *range = arguments->ranges[side], *option = range_options[side];

	if (!range)
		return selection;

	auto_free char *from = xstrdup(range);
	char *dots = strstr(from, "..");

	if (!dots)
		usage_error("%s takes a range such as 0s..10s or 03:10..03:15, not '%s'", option,
			    range);
	*dots = '\0';
	if (*from)
		selection.from = parse_time_option(option, from);
	if (dots[2])
		selection.to = parse_time_option(option, dots + 2);
	if (selection.from.kind && selection.from.kind == selection.to.kind &&
	    selection.from.ns >= selection.to.ns)
		usage_error("%s %s ends before it starts", option, range);
	return selection;
}

static void settle_paths(struct diff_arguments *arguments)
{
	if (arguments->paths.count == 1 && arguments->ranges[BEFORE] && arguments->ranges[AFTER])
		vec_push(&arguments->paths, arguments->paths.items[0]);
	if (arguments->paths.count != SIDE_COUNT)
		usage_error("diff needs two files, or one with --before FROM..TO and --after "
			    "FROM..TO");
	if (!strcmp(arguments->paths.items[BEFORE], "-") &&
	    !strcmp(arguments->paths.items[AFTER], "-"))
		usage_error("standard input can be read only once; save it in a file");
	vec_push(&arguments->outputs, arguments->summary);
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct diff_arguments *arguments = state->input;
	u64 number;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &arguments->selection;
		return 0;
	case OPTION_BEFORE:
	case OPTION_AFTER:
		arguments->ranges[key == OPTION_AFTER ? AFTER : BEFORE] = value;
		return 0;
	case OPTION_NORMALIZE:
		arguments->options.normalization =
			parse_choice("--normalize", value, normalization_names);
		return 0;
	case OPTION_PER:
		arguments->options.per = value;
		return 0;
	case OPTION_FAIL_ABOVE:
		arguments->options.has_threshold = true;
		arguments->options.threshold = parse_percent(value);
		return 0;
	case 'o':
		vec_push(&arguments->outputs, {value, format_for_path(value)});
		return 0;
	case OPTION_FORMAT:
		arguments->summary.format = parse_choice("--format", value, format_names);
		return 0;
	case OPTION_SUMMARY:
		arguments->summary.path = value;
		return 0;
	case OPTION_TYPE:
		arguments->type = parse_profile_type(value);
		return 0;
	case OPTION_TOP:
		if (!parse_number(value, 1, UINT32_MAX, &number))
			usage_error("--top takes a number of rows, 1 or more, not '%s'", value);
		arguments->top = number;
		return 0;
	case ARGP_KEY_ARG:
		vec_push(&arguments->paths, value);
		return 0;
	case ARGP_KEY_END:
		if (arguments->options.per && arguments->options.normalization != NORMALIZE_DEFAULT)
			usage_error("--per takes the place of --normalize; give only one");
		settle_paths(arguments);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp_child children[] = {{&selection_argp}, {0}};
static const struct argp diff_argp = {
	.options = options,
	.parser = parse_option,
	.args_doc = "BEFORE AFTER\nFILE --before FROM..TO --after FROM..TO",
	.doc = "Shows what got worse and what got better between two recordings, pprof or folded "
	       "files, even of different builds. Needs no root.\v"
	       "A selection applies to both sides.\n"
	       "Exit status: 0 done, 1 failed, 2 wrong usage, 3 above --fail-above, 4 "
	       "inconclusive.",
	.children = children,
};

static bool open_outputs(struct diff_arguments *arguments, struct error *error)
{
	struct audience inputs = audience_of_inputs(arguments->paths.items, arguments->paths.count);

	vec_for_each(output, &arguments->outputs) {
		output->file = output_file_create(output->path, error);
		if (!output->file)
			return false;
		output_file_limit(output->file, &inputs);
	}
	return true;
}

static void say_doubts(const struct diff *diff)
{
	vec_for_each(doubt, &diff->doubts)
		say("%s: %s", diff->outcome == OUTCOME_FAILED ? "Note" : "Inconclusive", *doubt);
}

static bool write_outputs(const struct diff_arguments *arguments, const struct diff *diff,
			  struct error *error)
{
	vec_for_each(output, &arguments->outputs) {
		bool is_standard = !strcmp(output->path, "-");
		struct diff_layout layout = {arguments->top,
					     is_standard ? terminal_width(STDOUT_FILENO) : 0};

		printers[output->format](output_file_stream(output->file), diff, layout);
		if (!output_file_finish(output->file, error))
			return false;
	}
	for (size_t i = 0; i + 1 < arguments->outputs.count; i++)
		say("Saved %s", arguments->outputs.items[i].path);
	/* The other formats hold them. */
	if (arguments->summary.format != FORMAT_CSV)
		return true;
	if (!diff->options.has_threshold)
		say_doubts(diff);
	vec_for_each(warning, &diff->warnings)
		say("Note: %s", *warning);
	return true;
}

static void say_failure(const struct diff *diff, const char *what, const struct change *change)
{
	say("Above --fail-above %g%%: %s went from %s to %s (%s%s)", 100 * diff->options.threshold,
	    what, format_figure(diff, change->before).text, format_figure(diff, change->after).text,
	    format_growth_share(change, diff->total.before).text,
	    diff->total.before ? " of the earlier total" : "");
}

/* On standard error, so that a build's log has the reasons whatever became of the summary. */
static int explain_outcome(const struct diff *diff)
{
	static const int statuses[] = {[OUTCOME_PASSED] = EXIT_DONE,
				       [OUTCOME_FAILED] = EXIT_THRESHOLD,
				       [OUTCOME_INCONCLUSIVE] = EXIT_INCONCLUSIVE};
	size_t named = 0;

	if (diff_exceeds_threshold(diff, &diff->total))
		say_failure(diff, "the total", &diff->total);
	vec_for_each(function, &diff->functions)
		if (diff_exceeds_threshold(diff, &function->self) && named++ < MAX_NAMED_FAILURES)
			say_failure(diff, function->name, &function->self);
	say_doubts(diff);
	return statuses[diff->outcome];
}

static int compare(const struct diff_arguments *arguments, const struct stream streams[SIDE_COUNT])
{
	struct diff_input inputs[SIDE_COUNT];
	char *names[SIDE_COUNT];
	int status = EXIT_DONE;
	struct error error;
	struct diff diff;

	for (enum side side = 0; side < SIDE_COUNT; side++) {
		const char *path = arguments->paths.items[side], *range = arguments->ranges[side];

		names[side] = range ? xasprintf("%s (%s)", path, range) : xstrdup(path);
		inputs[side] = (struct diff_input){names[side], &streams[side].results};
	}
	if (!diff_init(&diff, inputs, arguments->options, &error)) {
		fail_with(&error);
		status = diff.outcome == OUTCOME_INCONCLUSIVE ? EXIT_INCONCLUSIVE : EXIT_FAILED;
	} else if (!write_outputs(arguments, &diff, &error)) {
		status = fail_with(&error);
	} else if (arguments->options.has_threshold) {
		status = explain_outcome(&diff);
	}
	diff_deinit(&diff);
	free(names[BEFORE]);
	free(names[AFTER]);
	return status;
}

int run_diff(int argc, char **argv)
{
	struct diff_arguments arguments = {.options.normalization = NORMALIZE_DEFAULT,
					   .summary = {"-", FORMAT_TABLE}};
	struct stream streams[SIDE_COUNT];
	struct error error;

	parse_arguments(&diff_argp, "profbpf diff", argc, argv, &arguments);

	const struct selection selections[] = {selection_of(&arguments, BEFORE),
					       selection_of(&arguments, AFTER)};
	bool is_ready = open_outputs(&arguments, &error);

	for (enum side side = 0; side < SIDE_COUNT; side++) {
		stream_init(&streams[side]);
		/* Both sides must be of one type, whatever each recorded. */
		streams[side].results.type =
			side == BEFORE ? arguments.type : results_type(&streams[BEFORE].results);
		is_ready = is_ready &&
			   load_request((struct replay_request){&arguments.paths.items[side], 1,
								&selections[side],
								.is_side_of_diff = true},
					&streams[side], &error);
	}

	int status = is_ready ? compare(&arguments, streams) : fail_with(&error);

	stream_deinit(&streams[BEFORE]);
	stream_deinit(&streams[AFTER]);
	vec_for_each(output, &arguments.outputs)
		output_file_destroy(output->file);
	vec_deinit(&arguments.outputs);
	vec_deinit(&arguments.paths);
	selection_deinit(&arguments.selection);
	return status;
}
