#include "daemon/recorder.h"

#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "base/log.h"
#include "base/text.h"
#include "daemon/children.h"
#include "daemon/journal.h"
#include "daemon/metrics.h"
#include "os/output_file.h"
#include "output/format.h"

#define LOGGED_GROUPS 8
#define LEAST_PERIODS 10 /* in a shorter window, one sample would look like several cores */
#define MAX_LOGGED_KEY 100
#define MAX_LOGGED_NOTES 1000
#define MAX_CLOCK_ERROR NS_PER_SECOND
#define MAX_NAMES_MEMORY (256 * MIB)
#define NAMES_MEMORY_DIVISOR 4
#define MAX_REMEMBERED_THREADS 20000

struct recorder {
	const struct daemon_options *options;
	struct daemon_stats *stats;
	int channel; /* to the supervisor */
	struct session session;
	struct stream stream;
	struct journal *journal;
	u64 files_announced, rotated_at;
	struct map logged_notes; /* by their hashes */
	bool has_asked_for_successor;
};

void named_processes_learn(struct named_processes *named, const struct id_list *pids)
{
	struct process_status status;

	if (!named->since_ticks && procfs_status(getpid(), &status))
		named->since_ticks = status.start_ticks;
	vec_for_each(pid, pids)
		if (!map_get(&named->start_ticks, *pid) && procfs_status(*pid, &status))
			map_put(&named->start_ticks, *pid, status.start_ticks + 1);
}

/* One that never was there is left for the session to complain of. */
static bool is_gone(const struct named_processes *named, u32 pid)
{
	u64 known = map_get(&named->start_ticks, pid);
	struct process_status status;

	return known && (!procfs_status(pid, &status) || status.has_exited ||
			 status.start_ticks + 1 != known);
}

bool named_processes_are_gone(const struct named_processes *named, const struct id_list *pids)
{
	vec_for_each(pid, pids)
		if (!is_gone(named, *pid))
			return false;
	return pids->count;
}

/* The recorder before this one had followed them. */
static void find_later_children(const struct named_processes *named, struct id_list *pids)
{
	auto_vec struct id_list children = {0};
	struct process_status status;

	if (!named_processes_are_gone(named, pids))
		vec_keep_if(pid, pids, !is_gone(named, *pid));
	for (size_t i = 0; i < pids->count; i++) {
		children.count = 0;
		procfs_children(pids->items[i], &children);
		vec_for_each(child, &children)
			if (procfs_status(*child, &status) && !status.has_exited &&
			    status.start_ticks >= named->since_ticks)
				vec_push(pids, *child);
	}
}

static int compare_groups(const void *left, const void *right)
{
	const struct label_group *a = left, *b = right;

	return COMPARE(group_time(b), group_time(a)) ?: strcmp(a->key, b->key);
}

static void append_shares(struct buffer *line, const struct results *results, const char *group_by)
{
	auto_buffer struct buffer few = {0}, many = {0};
	struct label_groups groups;

	label_groups_init(&groups, results, group_by);
	label_groups_sort_keys(&groups, &few, &many);
	if (!group_by && few.size && many.size) {
		label_groups_deinit(&groups);
		label_groups_init(&groups, results, buffer_string(&few));
	}
	vec_sort(&groups.list, compare_groups);
	for (size_t i = 0; groups.pairs.count && i < groups.list.count && i < LOGGED_GROUPS; i++) {
		const struct label_group *group = &groups.list.items[i];
		auto_free char *key = xstrdup(*group->key ? group->key : UNLABELLED);
		struct caption share =
			format_share(group_time(group), results->samples.total.amount);

		text_shorten(key, MAX_LOGGED_KEY);
		if (group_time(group))
			buffer_format(line, "%s%s %s", i ? ", " : "; ", key, share.text);
	}
	if (groups.list.count > LOGGED_GROUPS)
		buffer_format(line, ", and %zu more", groups.list.count - LOGGED_GROUPS);
	label_groups_deinit(&groups);
}

static void log_window(struct recorder *recorder, const struct results *results)
{
	auto_buffer struct buffer line = {0};
	u64 duration = run_duration(&results->run), samples = results->samples.total.count;
	bool is_sampled = run_has(&results->run, weight_types[0]->feature);

	buffer_format(&line, "%s: %s", format_utc(results->run.end_time).text,
		      format_duration(duration).text);
	if (is_sampled &&
	    duration >= LEAST_PERIODS * NS_PER_SECOND / (results->run.frequency_hz ?: 1))
		buffer_format(&line, ", %s%.2f cores", results->run.unsampled_ns ? "about " : "",
			      (double)results->samples.total.amount / (double)duration);
	if (is_sampled)
		buffer_format(&line, ", %s sample%s", format_count(samples).text, plural(samples));
	if (results_lost(results))
		buffer_format(&line, ", %s events lost", format_count(results_lost(results)).text);
	append_shares(&line, results, recorder->options->group_by);
	log_notice("Window to %s", buffer_string(&line));

	if (recorder->logged_notes.count > MAX_LOGGED_NOTES)
		map_deinit(&recorder->logged_notes);
	vec_for_each(note, &results->quality.notes) {
		const char *text = catalog_string(&results->catalog, *note);
		u64 hash = XXH3_64bits(text, strlen(text));

		if (!map_get(&recorder->logged_notes, hash))
			log_notice("Note: %s", text);
		map_put(&recorder->logged_notes, hash, true);
	}
}

/* A nameless file, which a command can read as slowly as it likes. -1 on failure. */
static int write_summary(const struct recorder *recorder, const struct results *results)
{
	struct view_options view = {.top = recorder->options->top,
				    .group_by = recorder->options->group_by};
	auto_close int fd = memfd_create("summary", MFD_CLOEXEC);
	struct output_file *file = output_file_adopt(dup(fd), "the summary");

	print_summary_as("json", file->stream, results, &view, 0);

	bool is_whole = output_file_finish(file, NULL) && !lseek(fd, 0, SEEK_SET);

	output_file_destroy(file);
	return is_whole ? take_fd(&fd) : -1;
}

static void report_window(struct recorder *recorder)
{
	struct results *results = &recorder->stream.results;

	if (run_duration(&results->run) <= results->run.unsampled_ns)
		return;
	scale_for_idle_intervals(results);
	log_window(recorder, results);
	metrics_add_window(recorder->stats, results, recorder->options->label_keys);

	auto_close int summary = recorder->options->exec ? write_summary(recorder, results) : -1;

	send_message(recorder->channel, MESSAGE_WINDOW, "", summary);
}

static void ask_for_successor(struct recorder *recorder, const char *reason)
{
	if (!recorder->has_asked_for_successor)
		send_message(recorder->channel, MESSAGE_REPLACE, reason, -1);
	recorder->has_asked_for_successor = true;
}

/* Probes keep their stacks from one file to the next, so a new one brings them no room. */
static bool needs_room(const struct stream *stream)
{
	return run_has_probes(&stream->results.run, NULL)
		       ? stack_trimmer_is_full(&stream->trimmer)
		       : stack_trimmer_is_short(&stream->trimmer);
}

static void rotate(struct recorder *recorder, u64 time)
{
	struct results *results = &recorder->stream.results;
	u64 room = min_u64(MAX_NAMES_MEMORY,
			   (recorder->session.target->collector.max_memory ?: UINT64_MAX) /
				   NAMES_MEMORY_DIVISOR);

	journal_close(recorder->journal, time);
	live_renew(recorder->session.live);
	journal_open(recorder->journal, time);
	recorder->rotated_at = time;
	malloc_trim(0);
	if (catalog_memory(&results->catalog) > room ||
	    (run_has_probes(&results->run, NULL) &&
	     stack_trimmer_is_short(&recorder->stream.trimmer)))
		ask_for_successor(recorder,
				  "the names and stacks that probes have met fill their memory");
	if (results->probe_costs.has_detached)
		ask_for_successor(recorder, "functions that were too hot get another chance");
}

static void end_window(void *context, u64 time)
{
	struct recorder *recorder = context;
	struct results *results = &recorder->stream.results;
	u64 soon = time + recorder->session.target->collector.window_ns / 2;

	results->run.end_time = time = max_u64(time, results->run.end_time);
	journal_end_window(recorder->journal, time);
	report_window(recorder);
	results_restart(results);
	stack_trimmer_restart(&recorder->stream.trimmer);
	if (journal_is_due(recorder->journal, soon) ||
	    soon >= recorder->rotated_at + recorder->options->rotate_ns ||
	    results->tasks.threads.count > MAX_REMEMBERED_THREADS || needs_room(&recorder->stream))
		rotate(recorder, time);
	stats_account(recorder->stats, ROLE_RECORDER);
}

/* After each step of the live pipeline. */
static void report_progress(struct recorder *recorder)
{
	const struct run *run = &recorder->stream.results.run;
	u64 before = monotonic_now(), clock = unix_now(), after = monotonic_now();
	u64 anchor = run->start_time - run->start_monotonic;

	recorder->stats->alive_at = after;
	if (recorder->files_announced != recorder->journal->files)
		send_message(recorder->channel, MESSAGE_NEW_FILE, "", -1);
	recorder->files_announced = recorder->journal->files;
	/* Times count from one reading of the clock, which a suspend or a person can move. */
	if (clock + MAX_CLOCK_ERROR < anchor + before || clock > anchor + after + MAX_CLOCK_ERROR)
		ask_for_successor(recorder, "the clock has been set");
}

static void announce(const struct session *session, const struct daemon_options *options)
{
	const struct collector_options *collector = &session->target->collector;
	auto_free char *ending = xasprintf(
		", in windows of %s%s%s, into %s", format_duration(collector->window_ns).text,
		collector->idle_ns ? " with rests of " : "",
		collector->idle_ns ? format_duration(collector->idle_ns).text : "",
		options->directory);

	session_announce(session, ending);
}

static void record(struct recorder *recorder, int directory)
{
	struct results *results = &recorder->stream.results;
	struct session *session = &recorder->session;
	struct daemon_stats *stats = recorder->stats;

	results->run.is_command = false;
	results->run.has_gaps = session->target->collector.idle_ns;
	recorder->rotated_at = results->run.start_time;
	stats->alive_at = monotonic_now();
	recorder->journal = journal_create(recorder->options, directory, results, stats);
	stats_account(stats, ROLE_RECORDER);
	stream_add_sink(&recorder->stream, &recorder->journal->sink);
	live_on_window(session->live, end_window, recorder);
	send_message(recorder->channel, MESSAGE_STARTED,
		     catalog_string(&results->catalog, results->run.target), -1);
	announce(session, recorder->options);

	while (live_step(session->live))
		report_progress(recorder);

	journal_close(recorder->journal, results->run.end_time);
	report_window(recorder);
	stats_account(stats, ROLE_RECORDER);
	stats->own_memory[ROLE_RECORDER] = 0;
	map_deinit(&recorder->logged_notes);
	send_message(recorder->channel, MESSAGE_ENDED, "", -1);
}

int run_recorder(void *context, int channel)
{
	const struct recorder_setup *setup = context;
	struct target_options *target = &setup->options->target;
	struct recorder recorder = {&setup->options->daemon, setup->stats, channel};
	struct session *session = &recorder.session;
	struct error error;

	signal(SIGHUP, SIG_IGN);
	if (!setup->is_first) {
		target->command = NULL;
		target->collector.targets.is_before_exec = false;
		find_later_children(setup->named, &target->pids);
	}
	stream_init(&recorder.stream);

	bool is_ready = session_init(session, target, &recorder.stream, &error) &&
			session_attach(session, &error);

	if (is_ready) {
		const struct probe_watch *probes = collector_probes(session->collector);

		send_message(channel, MESSAGE_READY,
			     (probes ? probe_watch_warning(probes) : NULL) ?: "", -1);
		receive_message(channel);
	}
	if (is_ready && session_start(session, &error))
		record(&recorder, setup->directory);
	else
		send_message(channel, MESSAGE_FAILED, error.message, -1);
	session_deinit(session);
	stream_deinit(&recorder.stream);
	return EXIT_SUCCESS;
}
