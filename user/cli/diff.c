/* profbpf diff: what got worse and what got better. */
#include "analysis/diff.h"
#include "cli/arguments.h"
#include "cli/inputs.h"
#include "cli/outputs.h"

#define MAX_NAMED_FAILURES 10

static const struct command_line command = {
	"profbpf diff", IN_DIFF, "BEFORE AFTER\nFILE --before FROM..TO --after FROM..TO",
	"Shows what got worse and what got better between two recordings, pprof or folded files, "
	"even of different builds. Needs no root.\v"
	"A selection applies to both sides.\n"
	"Exit status: 0 done, 1 failed, 2 wrong usage, 3 above --fail-above, 4 inconclusive."};

/* The summary is the last of the outputs. */
static void check_options(struct options *options, struct outputs *outputs)
{
	pattern_list *paths = &options->operands;

	vec_for_each(path, &options->output.paths) {
		outputs_add(outputs, *path, output_format_for_path(USE_DIFF, *path));
		if (!vec_last(&outputs->files)->format)
			usage_error("diff cannot write '%s'; end the name in .svg, .json or .csv",
				    *path);
	}
	outputs_add(outputs, options->output.summary_path ?: "-",
		    output_format_named(options->output.summary_format));
	if (options->diff.per && options->diff.normalization != NORMALIZE_DEFAULT)
		usage_error("--per takes the place of --normalize; give only one");
	if (paths->count == 1 && options->ranges[BEFORE].text && options->ranges[AFTER].text)
		vec_push(paths, paths->items[0]);
	if (paths->count != SIDE_COUNT)
		usage_error(
			"diff needs two files, or one with --before FROM..TO and --after FROM..TO");
	if (!strcmp(paths->items[BEFORE], "-") && !strcmp(paths->items[AFTER], "-"))
		usage_error("standard input can be read only once; save it in a file");
}

static bool open_outputs(struct outputs *outputs, const pattern_list *inputs, struct error *error)
{
	outputs->inputs = audience_of_inputs(inputs->items, inputs->count);
	vec_for_each(output, &outputs->files) {
		output->file = outputs_create_file(outputs, output->path, error);
		if (!output->file)
			return false;
	}
	return true;
}

static void say_caveats(const struct diff *diff)
{
	vec_for_each(caveat, &diff->caveats)
		say("%s: %s", diff->outcome == OUTCOME_FAILED ? "Note" : "Inconclusive", *caveat);
}

static bool write_outputs(const struct outputs *outputs, const struct diff *diff,
			  struct error *error)
{
	vec_for_each(output, &outputs->files) {
		size_t width = strcmp(output->path, "-") ? 0 : terminal_width(STDOUT_FILENO);
		struct diff_layout layout = {outputs->options->view.top, width};

		output->format->print_diff(output->file->stream, diff, layout);
		if (!output_file_finish(output->file, error))
			return false;
	}
	for (size_t i = 0; i + 1 < outputs->files.count; i++)
		say("Saved %s", outputs->files.items[i].path);
	if (!vec_last(&outputs->files)->format->omits_notes)
		return true;
	if (!diff->options.has_threshold)
		say_caveats(diff);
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
	say_caveats(diff);
	return statuses[diff->outcome];
}

/* The caller frees it. */
static char *name_of_side(const struct options *options, enum side side)
{
	const char *path = options->operands.items[side], *range = options->ranges[side].text;

	return range ? xasprintf("%s (%s)", path, range) : xstrdup(path);
}

static bool load_side(const struct options *options, enum side side, struct stream *stream,
		      struct error *error)
{
	struct selection selection = selection_of_side(options, side);
	struct replay_request request = {&options->operands.items[side], 1, &selection,
					 .is_side_of_diff = true};

	return load_request(request, stream, error);
}

int run_diff(int argc, char **argv)
{
	auto_options struct options *options = parse_arguments(&command, argc, argv);
	SCOPED(outputs) outputs = {&options->output};
	SCOPED(stream) before, after;
	struct error error;

	check_options(options, &outputs);
	stream_init(&before);
	stream_init(&after);
	before.results.type = weight_type_named(options->output.type);
	if (!open_outputs(&outputs, &options->operands, &error) ||
	    !load_side(options, BEFORE, &before, &error))
		return fail_with(&error);
	/* Both sides must be of one type, whatever each recorded. */
	after.results.type = results_weight(&before.results);
	if (!load_side(options, AFTER, &after, &error))
		return fail_with(&error);

	auto_free char *before_name = name_of_side(options, BEFORE);
	auto_free char *after_name = name_of_side(options, AFTER);
	struct diff_input inputs[] = {{before_name, &before.results}, {after_name, &after.results}};
	SCOPED(diff) diff;

	if (!diff_init(&diff, inputs, options->diff, &error)) {
		fail_with(&error);
		return diff.outcome == OUTCOME_INCONCLUSIVE ? EXIT_INCONCLUSIVE : EXIT_FAILED;
	}
	if (!write_outputs(&outputs, &diff, &error))
		return fail_with(&error);
	return options->diff.has_threshold ? explain_outcome(&diff) : EXIT_DONE;
}
