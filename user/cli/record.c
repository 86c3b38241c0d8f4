/* profbpf [record]: profile a target, print a summary, and save a recording. */
#include <ctype.h>
#include <time.h>

#include "base/units.h"
#include "cli/outputs.h"
#include "cli/session.h"
#include "cli/status_line.h"

#define MAX_SUGGESTED_CHILDREN 32

struct record_options {
	struct target_options target;
	struct outputs outputs;
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct record_options *options = state->input;

	if (key != ARGP_KEY_INIT)
		return ARGP_ERR_UNKNOWN;
	state->child_inputs[0] = &options->target;
	state->child_inputs[1] = &options->outputs;
	return 0;
}

static const struct argp_child children[] = {{&target_argp}, {&outputs_argp}, {0}};
static const struct argp record_argp = {
	.parser = parse_option,
	.args_doc = TARGET_USAGE,
	.doc = "Shows where a program spends its time, on the CPU and off it, with complete "
	       "stacks, and saves a recording. Needs root.\v"
	       "Other commands, each with a --help of its own:\n"
	       "  profbpf report FILE...    summarize or convert recordings; needs no root\n"
	       "  profbpf diff BEFORE AFTER what got worse, and what got better\n"
	       "  profbpf top -p PID        a live view in the terminal\n"
	       "  profbpf doctor [-p PID]   check what works on this kernel and target\n\n"
	       "Without -o, the recording is saved as profbpf-COMM-TIME.pbpf.\n"
	       "Exit status: 0 done, 1 failed, 2 wrong usage; with -- COMMAND, the command's own "
	       "if profiling succeeded.",
	.children = children,
};

/* A target chooses its own name, so only its plainest characters go into a path. */
static void add_default_recording(struct outputs *outputs, const char *target_name)
{
	char name[SESSION_NAME_SIZE], stamp[32];
	time_t now = time(NULL);
	struct tm local;

	snprintf(name, sizeof(name), "%s", target_name);
	for (char *at = name; *at; at++)
		if (!isalnum((u8)*at) && !strchr("-_.+", *at))
			*at = '_';
	strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", localtime_r(&now, &local));

	auto_free char *path = xasprintf("profbpf-%s-%s.pbpf", name, stamp);

	for (unsigned serial = 2; !access(path, F_OK); serial++) {
		free(path);
		path = xasprintf("profbpf-%s-%s-%u.pbpf", name, stamp, serial);
	}
	outputs_add(outputs, path, export_format_named("pbpf"));
}

static void announce_start(const struct session *session)
{
	const struct results *results = &session->stream->results;
	u64 duration = session->target->collector.duration_ns;

	say("Profiling %s%s%s%s%s; Ctrl-C stops",
	    catalog_string(&results->catalog, results->run.target),
	    format_rate(results->run.frequency_hz).text,
	    !results->run.has_waits  ? ""
	    : results->run.lacks_cpu ? " off the CPU"
				     : " and off the CPU",
	    duration ? " for " : "", duration ? format_duration(duration).text : "");
	if (session->target->collector.unwinder == UNWINDER_AUTO &&
	    !programs_unwind_in_bpf(collector_programs(session->collector)))
		say("This kernel cannot unwind in BPF, so stacks are copied and unwound here, at a "
		    "higher cost");
}

static void draw_progress(struct status_line *line, const struct session *session)
{
	const struct results *results = &session->stream->results;
	u64 samples = results->cpu.total.count, elapsed = run_duration(&results->run);
	u64 lost = results_lost(results);

	if (results->run.lacks_cpu)
		status_line_draw(
			line,
			line->is_shared ? "[%.0f s, %s off the CPU]" : "%.1f s, %s off the CPU",
			(double)elapsed / 1e9, format_duration(waits_total(&results->waits)).text);
	else if (line->is_shared)
		status_line_draw(line, "[%.0f s, %s samples]", (double)elapsed / 1e9,
				 format_count(samples).text);
	else if (!samples)
		status_line_draw(line, "%.1f s, no samples yet: the target is idle",
				 (double)elapsed / 1e9);
	else
		status_line_draw(
			line, "%.1f s, %s samples, %.2f cores, %s of stacks complete%s%s%s",
			(double)elapsed / 1e9, format_count(samples).text,
			(double)results->cpu.total.amount / (double)(elapsed ?: 1),
			format_share(results->quality.stack_ends[STACK_COMPLETE], samples).text,
			lost ? ", " : "", lost ? format_count(lost).text : "", lost ? " lost" : "");
}

static void follow_run(struct session *session)
{
	struct status_line line = {.is_shared = session->target->command};

	while (live_step(session->live)) {
		/*
		 * The rest could not be saved, and only a command's run cannot simply be repeated.
		 */
		if (session->stream->has_failed && !session->target->command)
			collector_stop(session->collector);
		if (status_line_is_due(&line))
			draw_progress(&line, session);
	}
	status_line_clear(&line);
}

/* The usual cause is a server's parent process, whose workers were started before we came. */
static void explain_no_samples(const struct target_options *target)
{
	auto_buffer struct buffer list = {0};
	struct id_list children_now = {0};

	if (target->selection.conditions.count) {
		auto_free char *conditions = selection_describe(&target->selection);

		say("No samples match %s; see what there is with --group-by KEY", conditions);
		return;
	}
	vec_for_each(pid, &target->pids)
		procfs_children(*pid, &children_now);
	for (size_t i = 0; i < min_u64(children_now.count, MAX_SUGGESTED_CHILDREN); i++) {
		char pid[16];

		buffer_append(&list, pid,
			      sprintf(pid, "%s%u", i ? "," : "", children_now.items[i]));
	}
	if (list.size && !target->command)
		say("The target was idle. Children that it already had are not included; try -p %s",
		    buffer_string(&list));
	else
		say("The target used too little CPU to be sampled; give it work, run longer, raise "
		    "-F, or see where it waits with --off-cpu");
	vec_deinit(&children_now);
}

static int record(struct record_options *options, struct stream *stream, struct session *session)
{
	struct error error;

	if (!session_init(session, &options->target, stream, &error))
		return fail_with(&error);
	if (!options->outputs.files.count)
		add_default_recording(&options->outputs, session->name);
	if (!outputs_open(&options->outputs, stream, &error) || !session_start(session, &error))
		return fail_with(&error);
	announce_start(session);
	if (!session_release_command(session, &error))
		return fail_with(&error);
	follow_run(session);

	bool succeeded = outputs_finish(&options->outputs, stream, &error);

	if (results_are_empty(&stream->results))
		explain_no_samples(&options->target);
	if (succeeded)
		outputs_announce(&options->outputs);
	else
		fail_with(&error);
	session_detach(session);

	int status = session_await_command(session);

	return succeeded ? status : EXIT_FAILED;
}

static void settle_options(struct record_options *options)
{
	enum profile_type type = options->outputs.type;

	/* To ask for a view of waits is to ask for them. */
	options->target.collector.follows_waits |= type == PROFILE_OFF_CPU ||
						   type == PROFILE_WALL ||
						   outputs_view_waits(&options->outputs);
	if (options->target.lacks_cpu && (type == PROFILE_CPU || type == PROFILE_WALL))
		usage_error("--type %s needs CPU samples; leave out --no-cpu",
			    profile_type_names[type].key);
	target_options_settle(&options->target);
}

int run_record(int argc, char **argv)
{
	struct record_options options = {0};
	struct session session;
	struct stream stream;

	parse_arguments(&record_argp, "profbpf", target_options_init(&options.target, argc, argv),
			argv, &options);
	settle_options(&options);
	stream_init(&stream);

	int status = record(&options, &stream, &session);

	session_deinit(&session);
	stream_deinit(&stream);
	outputs_deinit(&options.outputs);
	target_options_deinit(&options.target);
	return status;
}
