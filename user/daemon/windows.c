#include "daemon/windows.h"

#include <malloc.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "analysis/results.h"
#include "base/log.h"
#include "base/text.h"
#include "daemon/children.h"
#include "daemon/metrics.h"
#include "os/clock.h"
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
	for (size_t i = 0; groups.pairs.count && i < min_u64(groups.list.count, LOGGED_GROUPS);
	     i++) {
		const struct label_group *group = &groups.list.items[i];
		auto_free char *key = xstrdup(*group->key ? group->key : UNLABELLED);

		text_shorten(key, MAX_LOGGED_KEY);
		if (group_time(group))
			buffer_format(line, "%s%s %s", i ? ", " : "; ", key,
				      format_share(group_time(group), results->samples.total.amount)
					      .text);
	}
	if (groups.list.count > LOGGED_GROUPS)
		buffer_format(line, ", and %zu more", groups.list.count - LOGGED_GROUPS);
	label_groups_deinit(&groups);
}

static void log_window(struct windows *windows, const struct results *results)
{
	auto_buffer struct buffer line = {0};
	u64 duration = run_duration(&results->run), samples = results->samples.total.count;

	buffer_format(&line, "%s: %s", format_utc(results->run.end_time).text,
		      format_duration(duration).text);
	if (run_has(&results->run, weight_types[0]->feature) &&
	    duration >= LEAST_PERIODS * NS_PER_SECOND / (results->run.frequency_hz ?: 1))
		buffer_format(&line, ", %s%.2f cores", results->run.unsampled_ns ? "about " : "",
			      (double)results->samples.total.amount / (double)duration);
	if (run_has(&results->run, weight_types[0]->feature))
		buffer_format(&line, ", %s sample%s", format_count(samples).text, plural(samples));
	if (results_lost(results))
		buffer_format(&line, ", %s events lost", format_count(results_lost(results)).text);
	append_shares(&line, results, windows->options->group_by);
	log_notice("Window to %s", buffer_string(&line));

	if (windows->logged_notes.count > MAX_LOGGED_NOTES)
		map_deinit(&windows->logged_notes);
	vec_for_each(note, &results->quality.notes) {
		const char *text = catalog_string(&results->catalog, *note);
		u64 hash = XXH3_64bits(text, strlen(text));

		if (!map_get(&windows->logged_notes, hash))
			log_notice("Note: %s", text);
		map_put(&windows->logged_notes, hash, true);
	}
}

/* A nameless file, which a command can read as slowly as it likes. -1 on failure. */
static int write_summary(const struct windows *windows, const struct results *results)
{
	struct view_options view = {.top = windows->options->top,
				    .group_by = windows->options->group_by};
	auto_close int fd = memfd_create("summary", MFD_CLOEXEC);
	struct output_file *file = output_file_adopt(dup(fd), "the summary");

	print_summary_as("json", output_file_stream(file), results, &view, 0);

	bool is_whole = output_file_finish(file, NULL) && !lseek(fd, 0, SEEK_SET);

	output_file_destroy(file);
	return is_whole ? take_fd(&fd) : -1;
}

static void sum_up(struct windows *windows)
{
	struct results *results = &windows->stream->results;

	if (run_duration(&results->run) <= results->run.unsampled_ns)
		return;
	scale_for_idle_intervals(results);
	log_window(windows, results);
	metrics_add_window(windows->stats, results, windows->options->label_keys);

	auto_close int summary = windows->options->exec ? write_summary(windows, results) : -1;

	send_message(windows->channel, MESSAGE_WINDOW, "", summary);
}

static void ask_for_successor(struct windows *windows, const char *reason)
{
	if (!windows->has_asked_for_successor)
		send_message(windows->channel, MESSAGE_REPLACE, reason, -1);
	windows->has_asked_for_successor = true;
}

/* Probes keep their stacks from one file to the next, so a new one brings them no room. */
static bool needs_room(const struct stream *stream)
{
	return run_has_probes(&stream->results.run, NULL)
		       ? stack_trimmer_is_full(&stream->trimmer)
		       : stack_trimmer_is_short(&stream->trimmer);
}

static void renew(struct windows *windows, u64 time)
{
	struct results *results = &windows->stream->results;
	u64 room = min_u64(MAX_NAMES_MEMORY,
			   (windows->max_memory ?: UINT64_MAX) / NAMES_MEMORY_DIVISOR);

	journal_close(windows->journal, time);
	live_renew(windows->live);
	journal_open(windows->journal, time);
	windows->renewed_at = time;
	malloc_trim(0);
	if (catalog_memory(&results->catalog) > room ||
	    (run_has_probes(&results->run, NULL) &&
	     stack_trimmer_is_short(&windows->stream->trimmer)))
		ask_for_successor(windows,
				  "the names and stacks that probes have met fill their memory");
	if (results->probe_costs.has_detached)
		ask_for_successor(windows, "functions that were too hot get another chance");
}

static void end_window(void *context, u64 time)
{
	struct windows *windows = context;
	struct results *results = &windows->stream->results;
	u64 soon = time + windows->window_ns / 2;

	results->run.end_time = time = max_u64(time, results->run.end_time);
	journal_end_window(windows->journal, time);
	sum_up(windows);
	results_restart(results);
	stack_trimmer_restart(&windows->stream->trimmer);
	if (journal_is_due(windows->journal, soon) ||
	    soon >= windows->renewed_at + windows->options->rotate_ns ||
	    results->tasks.threads.count > MAX_REMEMBERED_THREADS || needs_room(windows->stream))
		renew(windows, time);
	stats_account(windows->stats, ROLE_RECORDER);
}

void windows_begin(struct windows *windows, int directory)
{
	struct results *results = &windows->stream->results;

	results->run.is_command = false;
	results->run.has_gaps = windows->has_idle_intervals;
	windows->renewed_at = results->run.start_time;
	windows->stats->alive_at = monotonic_now();
	windows->journal = journal_create(windows->options, directory, results, windows->stats);
	stats_account(windows->stats, ROLE_RECORDER);
	stream_add_sink(windows->stream, &windows->journal->sink);
	live_on_window(windows->live, end_window, windows);
}

void windows_step(struct windows *windows)
{
	const struct run *run = &windows->stream->results.run;
	u64 before = monotonic_now(), clock = unix_now(), after = monotonic_now();
	u64 anchor = run->start_time - run->start_monotonic;

	windows->stats->alive_at = after;
	if (windows->files_announced != windows->journal->files)
		send_message(windows->channel, MESSAGE_NEW_FILE, "", -1);
	windows->files_announced = windows->journal->files;
	/* Times count from one reading of the clock, which a suspend or a person can move. */
	if (clock + MAX_CLOCK_ERROR < anchor + before || clock > anchor + after + MAX_CLOCK_ERROR)
		ask_for_successor(windows, "the clock has been set");
}

void windows_end(struct windows *windows)
{
	journal_close(windows->journal, windows->stream->results.run.end_time);
	sum_up(windows);
	stats_account(windows->stats, ROLE_RECORDER);
	windows->stats->own_memory[ROLE_RECORDER] = 0;
	map_deinit(&windows->logged_notes);
}
