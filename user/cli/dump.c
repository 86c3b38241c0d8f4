/* profbpf dump: what every thread and task is doing now. */
#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "cli/arguments.h"
#include "cli/cli.h"
#include "cli/outputs.h"
#include "collect/source.h"
#include "pipeline/session.h"

static const struct command_line command = {
	"profbpf dump", IN_DUMP, TARGET_USAGE,
	"Shows what everything is doing now: each thread's stack, and the await chain of each "
	"task. It only reads, and never stops the target. Needs root.\v"
	"Equal stacks are counted together, and * marks the program's own frames. To see where "
	"tasks "
	"wait over time, record with --awaits."};

/* The format in which such a file gets the dump itself, or NULL if it is for an export. */
static const char *summary_format_of(const char *path, const char *usual)
{
	const struct output_format *format = output_format_for_path(USE_SUMMARY, path);

	return format ? format->name : output_format_for_path(USE_EXPORT, path) ? NULL : usual;
}

static void pick_summary_file(struct output_options *output)
{
	vec_for_each(path, &output->paths) {
		const char *format = summary_format_of(*path, output->summary_format);

		if (!format)
			continue;
		if (output->summary_path)
			usage_error("%s and %s would both get the dump; give one",
				    output->summary_path, *path);
		output->summary_path = *path;
		output->summary_format = format;
	}
	vec_keep_if(path, &output->paths, *path != output->summary_path);
}

/* A PID needs no -p, as for other tools that dump stacks. */
static struct options *read_options(int argc, char **argv)
{
	auto_settings settings list = {0};
	char **target = read_arguments(&command, argc, argv, &list);
	struct error error;

	vec_for_each(setting, &list) {
		if (!*setting->name && isdigit((u8)*setting->value)) {
			free(setting->name);
			setting->name = xstrdup("pid");
		}
	}

	struct options *options = options_create(command.place, &list, target, &error);

	if (!options)
		usage_error("%s", error.message);
	pick_summary_file(&options->output);
	return options;
}

int run_dump(int argc, char **argv)
{
	auto_options struct options *options = read_options(argc, argv);
	SCOPED(outputs) outputs;
	SCOPED(stream) stream;
	SCOPED(session) session;
	struct error error;

	/* With so few stacks to take, loading the unwinder into BPF would only delay them. */
	if (!source_needs(&options->target.collector).has_probes)
		options->target.collector.unwinder = UNWINDER_USER;
	outputs_init(&outputs, &options->output);
	stream_init(&stream);
	if (!session_init(&session, &options->target, &stream, &error) ||
	    !outputs_open(&outputs, &stream, &error) || !session_start(&session, &error) ||
	    !session_release_command(&session, &error))
		return fail_with(&error);
	session_warn(&session);
	while (live_step(session.live))
		;
	if (!outputs_finish(&outputs, &stream, &error))
		return fail_with(&error);
	outputs_announce(&outputs, &stream.results.run);
	session_detach(&session);
	return session_await_command(&session);
}
