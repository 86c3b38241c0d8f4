#include "daemon/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/random.h>

#include "base/log.h"
#include "recording/archive.h"
#include "recording/file_index.h"
#include "recording/writer.h"

#define RETRY_INTERVAL NS_PER_SECOND

static void drop_file(struct journal *journal)
{
	if (journal->writer)
		journal->writer->destroy(journal->writer);
	output_file_destroy(journal->file);
	journal->writer = NULL;
	journal->file = NULL;
}

static void count_unwritten(struct journal *journal, u64 count)
{
	journal->unwritten += count;
	journal->stats->lost[LOSS_NOT_WRITTEN] += count;
}

static void fail(struct journal *journal, u64 time, const struct error *error)
{
	int cause = errno ?: EIO;

	if (journal->writer) {
		struct writer_progress progress = recording_writer_progress(journal->writer);

		count_unwritten(journal, progress.unwritten);
		if (!progress.size)
			unlinkat(journal->directory, archive_name_for(journal->run.start_time).text,
				 0);
	}
	drop_file(journal);
	if (!journal->stats->write_error)
		log_notice(
			"Warning: %s; sampling goes on, and nothing is saved until that is mended",
			error->message);
	journal->stats->write_error = cause;
	journal->stats->write_failures++;
	journal->retry_at = time + RETRY_INTERVAL;
}

/* Returns whether the file takes it. */
static bool record_unwritten(struct journal *journal, u64 time, struct error *error)
{
	struct event loss = {.time = time,
			     .kind = EVENT_LOSS,
			     .flags = LOSS_NOT_WRITTEN,
			     .value = journal->unwritten};

	if ((loss.value && !journal->writer->take(journal->writer, &loss, error)) ||
	    !journal->writer->flush(journal->writer, time, error))
		return false;
	if (journal->stats->write_error)
		log_notice("Recordings are being written again; %s event%s lost",
			   format_count(loss.value).text, loss.value == 1 ? " was" : "s were");
	journal->unwritten = 0;
	journal->stats->write_error = 0;
	return true;
}

void journal_open(struct journal *journal, u64 time)
{
	struct results *results = journal->results;
	struct caption name = archive_name_for(time);
	auto_free char *path = xasprintf("%s/%s", journal->options->directory, name.text);
	int fd = output_directory_add(journal->directory, name.text);
	struct error error;

	if (fd < 0) {
		error_errno(&error, "cannot write %s", path);
		fail(journal, time, &error);
		return;
	}
	mark_as_growing(fd);
	journal->run = results->run;
	journal->run.start_monotonic += time - results->run.start_time;
	journal->run.start_time = time;
	journal->file = output_file_adopt(fd, path);
	journal->writer = recording_writer_create(journal->file, &results->catalog, &journal->run,
						  &results->tasks);
	if (record_unwritten(journal, time, &error))
		journal->files++;
	else
		fail(journal, time, &error);
}

void journal_close(struct journal *journal, u64 time)
{
	struct error error;

	journal->run.end_time = time;
	if (journal->writer && !journal->writer->finish(journal->writer, &error))
		fail(journal, time, &error);
	drop_file(journal);
}

void journal_end_window(struct journal *journal, u64 time)
{
	struct error error;

	if (journal->writer && !recording_writer_end_window(journal->writer, time, &error))
		fail(journal, time, &error);
}

static bool is_too_large(const struct journal *journal)
{
	return journal->writer &&
	       recording_writer_progress(journal->writer).size >= journal->options->rotate_size;
}

bool journal_is_due(const struct journal *journal, u64 time)
{
	return is_too_large(journal) ||
	       time >= journal->run.start_time + journal->options->rotate_ns;
}

static bool take(struct sink *sink, const struct event *event, struct error *unused)
{
	struct journal *journal = container_of(sink, struct journal, sink);
	struct error error;

	if (!journal->writer)
		count_unwritten(journal, event_has_thread(event));
	else if (!journal->writer->take(journal->writer, event, &error))
		fail(journal, event->time, &error);
	return true;
}

static bool tick(struct sink *sink, u64 time, struct error *unused)
{
	struct journal *journal = container_of(sink, struct journal, sink);
	struct error error;

	/* A file usually ends with a window, but must not outgrow the limit meanwhile. */
	if (is_too_large(journal))
		journal_close(journal, time);
	if (!journal->writer && time >= journal->retry_at)
		journal_open(journal, time);
	if (journal->writer && !journal->writer->tick(journal->writer, time, &error))
		fail(journal, time, &error);
	return true;
}

static void destroy(struct sink *sink)
{
	struct journal *journal = container_of(sink, struct journal, sink);

	drop_file(journal);
	free(journal);
}

struct journal *journal_create(const struct daemon_options *options, int directory,
			       struct results *results, struct daemon_stats *stats)
{
	struct journal *journal = NEW(struct journal);

	*journal = (struct journal){
		{take, tick, .destroy = destroy}, options, results, stats, directory};
	if (getrandom(&results->run.series, sizeof(u64), 0) != sizeof(u64) || !results->run.series)
		results->run.series = results->run.start_time;
	journal_open(journal, results->run.start_time);
	return journal;
}
