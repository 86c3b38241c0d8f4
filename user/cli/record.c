/* profbpf [record]: profile a target, print a summary, and save a recording. */
#include <ctype.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/arguments.h"
#include "cli/outputs.h"
#include "cli/progress.h"
#include "collect/probes/probed_files.h"
#include "collect/source.h"
#include "output/plain_table.h"
#include "output/stream/export.h"

#define BRIEFEST_RUN (10 * NS_PER_MS)

static const struct command_line command = {
	"profbpf", IN_RECORD, TARGET_USAGE,
	"Shows where a program spends its time, on the CPU and off it, with complete "
	"stacks, and saves a recording. Needs root.\v"
	"Other commands, each with a --help of its own:\n"
	"  profbpf report FILE...    summarize or convert recordings; needs no root\n"
	"  profbpf diff BEFORE AFTER what got worse, and what got better\n"
	"  profbpf top -p PID        a live view in the terminal\n"
	"  profbpf dump -p PID       what every thread and task is doing now\n"
	"  profbpf daemon -a         profile all the time; 'profbpf ctl' steers it\n"
	"  profbpf doctor [-p PID]   check what works on this kernel and target\n\n"
	"Without -o, the recording is saved as profbpf-COMM-TIME.pbpf.\n"
	"Exit status: 0 done, 1 failed, 2 wrong usage; with -- COMMAND, the command's own "
	"if profiling succeeded."};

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
	outputs_add(outputs, path, output_format_named("pbpf"));
}

/* A server's work is often done by children that were started before we came. */
static size_t count_children_left_out(const struct target_options *target)
{
	auto_vec struct id_list found = {0};
	size_t count = 0;

	if (target->command || target->collector.targets.has_descendants)
		return 0;
	vec_for_each(pid, &target->pids)
		procfs_children(*pid, &found);
	vec_for_each(child, &found)
		count += *child != (u32)getpid() && !vec_contains(&target->pids, *child);
	return count;
}

static void announce_start(const struct session *session, size_t children_left_out)
{
	u64 duration = session->target->collector.duration_ns;
	auto_free char *ending = xasprintf("%s%s; Ctrl-C stops", duration ? " for " : "",
					   duration ? format_duration(duration).text : "");

	session_announce(session, ending);
	if (children_left_out)
		say("That leaves out %zu child%s from before; --children includes %s",
		    children_left_out, children_left_out > 1 ? "ren" : "",
		    children_left_out > 1 ? "them" : "it");
	if (session->target->collector.keep_last_ns)
		say("Keeping the last %s; 'kill -USR1 %d' writes it out",
		    format_duration(session->target->collector.keep_last_ns).text, getpid());
	if (session->target->collector.unwinder == UNWINDER_AUTO &&
	    !programs_unwind_in_bpf(collector_programs(session->collector)))
		say("This kernel cannot unwind in BPF, so stacks are copied and unwound here, at a "
		    "higher cost");
}

static bool has_ended_at_once(const struct target_options *target, const struct run *run)
{
	struct process_status status;

	vec_for_each(pid, &target->pids)
		if (procfs_status(*pid, &status) && !status.has_exited)
			return false;
	return !target->command && target->pids.count && run_duration(run) < BRIEFEST_RUN;
}

static void explain_no_samples(const struct target_options *target, const struct results *results,
			       bool left_children_out)
{
	auto_free char *conditions = selection_describe(target->selection);

	if (has_ended_at_once(target, &results->run))
		say("The target ended as profiling began; to see all of it, give -- COMMAND");
	else if (results_lost(results))
		say("Nothing was seen, but not all could be; see what was lost");
	else if (target->selection->conditions.count)
		say("No samples match %s; see what there is with --group-by KEY", conditions);
	else if (left_children_out)
		say("Nothing was seen. If its children do the work, give --children");
	else
		say("%s", source_needs(&target->collector).if_empty);
}

enum { LIST_COST, LIST_ENDING, LIST_MODULE, LIST_NAME, LIST_REFUSAL };

static const struct column list_columns[] = {
	[LIST_COST] = {"cost", "COST", COLUMN_TEXT},
	[LIST_ENDING] = {"ends_by", "ENDS BY", COLUMN_TEXT},
	[LIST_MODULE] = {"module", "MODULE", COLUMN_TEXT},
	[LIST_NAME] = {"name", "NAME", COLUMN_TEXT},
	[LIST_REFUSAL] = {"refusal", NULL, COLUMN_TEXT},
	{0},
};

static void add_target(void *context, const char *path, const struct probe_target *target)
{
	static const char *const endings[] = {[ENDS_AT_SITES] = "own sites",
					      [ENDS_BY_RETURN_PROBE] = "return probe",
					      [ENDS_IN_CALLERS] = "callers"};
	struct table *table = context;
	union cell *row = table_add_row(table);
	bool is_stepped = target->entry_cost == COST_STEPPED || target->exit_cost == COST_STEPPED;

	row[LIST_COST].text = target->refusal ? "refused" : is_stepped ? "high" : "low";
	row[LIST_ENDING].text = target->refusal || target->is_mark ? NULL : endings[target->ending];
	row[LIST_MODULE].text = path_basename(path);
	row[LIST_NAME].text = target->name;
	row[LIST_REFUSAL].text = target->refusal;
	if (target->refusal)
		table->columns[LIST_REFUSAL].heading = "REFUSED AS";
}

/* --list: what would be probed, how each call's end would be seen, and whether that is cheap. */
static void print_probe_list(FILE *out, struct collector *collector, const char *format)
{
	SCOPED(table) table;

	table_init(&table, list_columns);
	probed_files_visit(probe_watch_files(collector_probes(collector)), add_target, &table);
	if (!strcmp(format, "table"))
		print_text_table(out, &table, (struct text_layout){SIZE_MAX});
	else if (!strcmp(format, "json"))
		print_plain_table_json(out, "probes", &table);
	else
		print_plain_table_csv(out, &table);
}

static int list_probes(const struct output_options *output, struct session *session)
{
	struct error error;
	struct output_file *file = output_file_create(output->summary_path ?: "-", &error);

	session->collector = file ? collector_create(&session->target->collector, &error) : NULL;
	if (session->collector) {
		print_probe_list(file->stream, session->collector, output->summary_format);
		session_warn(session);
	}

	bool succeeded = session->collector && output_file_finish(file, &error);

	output_file_destroy(file);
	return succeeded ? EXIT_DONE : fail_with(&error);
}

static bool open_stream(const struct output_options *options, struct stream *stream,
			struct error *error)
{
	struct outlet *outlet = outlet_create(options->stream_to, error);

	if (outlet)
		stream_add_sink(stream, event_stream_create(outlet, options->stream_format,
							    &stream->results));
	return outlet;
}

int run_record(int argc, char **argv)
{
	auto_options struct options *options = parse_arguments(&command, argc, argv);
	const struct output_options *output = &options->output;
	struct target_options *target = &options->target;
	struct run planned = target_options_run(target);
	SCOPED(outputs) outputs;
	SCOPED(stream) stream;
	SCOPED(session) session;
	struct error error;

	outputs_init(&outputs, output);
	if (settings_find(&options->settings, "stream-format") && !output->stream_to)
		usage_error(
			"--stream-format needs --stream FILE, or --stream - for standard output");
	if (!outputs_check(&outputs, &planned, &error))
		usage_error("%s", error.message);
	stream_init(&stream);
	if (!session_init(&session, target, &stream, &error))
		return fail_with(&error);
	if (target->collector.probes.only_lists)
		return list_probes(output, &session);

	size_t children_left_out = count_children_left_out(target);
	bool shows_events = is_standard_output(output->stream_to ?: "") && isatty(STDOUT_FILENO);

	if (!outputs.files.count)
		add_default_recording(&outputs, session.name);
	if (!outputs_open(&outputs, &stream, &error) ||
	    (output->stream_to && !open_stream(output, &stream, &error)) ||
	    !session_start(&session, &error))
		return fail_with(&error);
	announce_start(&session, children_left_out);
	if (!session_release_command(&session, &error))
		return fail_with(&error);
	/* The line would be drawn amid the events, or stand still. */
	follow_run(&session, !shows_events && !target->collector.keep_last_ns);
	session_note_command(&session);

	bool succeeded = outputs_finish(&outputs, &stream, &error);
	bool has_matched = session_verdict(&session, succeeded ? &error : NULL);

	if (results_are_empty(&stream.results) && has_matched && !stream.results.run.skipped_ns)
		explain_no_samples(target, &stream.results, children_left_out);
	if (succeeded)
		outputs_announce(&outputs, &stream.results.run);
	if (!succeeded || !has_matched)
		fail_with(&error);
	session_detach(&session);

	int status = session_await_command(&session);

	return succeeded && has_matched ? status : EXIT_FAILED;
}
