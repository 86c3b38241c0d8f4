#include "daemon/pusher.h"

#include <fcntl.h>
#include <malloc.h>

#include "daemon/children.h"
#include "daemon/push_sender.h"
#include "os/clock.h"
#include "pipeline/replay.h"
#include "recording/archive.h"
#include "recording/file_index.h"

#define LATE_EVENT_TIME (MAX_EVENT_SPAN + NS_PER_SECOND)
#define MAX_CLOCK_ERROR (2 * NS_PER_SECOND)

struct window {
	u64 from, to;		  /* `to` is 0 if none has ended yet */
	bool may_get_late_events; /* those that reach back into it */
};

static bool has_late_events(const struct run *run)
{
	for (size_t kind = 0; kind < EVENT_KIND_LIMIT; kind++)
		if (event_types[kind].reach && run_has(run, event_types[kind].feature))
			return true;
	return false;
}

static struct window find_window_in(const char *path, u64 after)
{
	struct window window = {0};
	struct catalog catalog;
	struct file_index index;

	catalog_init(&catalog);
	if (file_index_init(&index, open(path, O_RDONLY | O_CLOEXEC), &catalog, NULL)) {
		const struct run *run = &index.header.run;

		window = (struct window){max_u64(after, run->start_time), 0, has_late_events(run)};
		vec_for_each(batch, &index.batches)
			if (!window.to && batch->ends_window && batch->last_time > window.from)
				window.to = batch->last_time;
		if (!window.to && !index.is_growing && run->end_time > window.from)
			window.to = run->end_time;
	}
	file_index_deinit(&index);
	catalog_deinit(&catalog);
	return window;
}

static struct window find_next_window(struct push_sender *sender)
{
	const struct push_cursor *cursor = &sender->cursor;
	struct window window = {0};
	struct archive archive;

	archive_init(&archive, sender->options->directory, NULL);
	/* The clock has been set back. */
	if (cursor->from > unix_now() + MAX_CLOCK_ERROR) {
		u64 start = 0;

		vec_for_each(file, &archive.files)
			start = file->start <= unix_now() ? file->start : start;
		push_sender_move_to(sender, start ?: unix_now());
	}
	for (size_t i = 0; i < archive.files.count && !window.to; i++) {
		auto_free char *path = archive_path(&archive, i);

		if (archive.files.items[i].start &&
		    archive_may_cover(&archive, i, cursor->from, unix_now()))
			window = find_window_in(path, cursor->from);
	}
	archive_deinit(&archive);
	return window;
}

static bool push_window(struct push_sender *sender, struct window window)
{
	const struct daemon_options *options = sender->options;
	struct selection selection = {{MOMENT_UNIX, window.from},
				      {MOMENT_UNIX, window.to},
				      .max_memory = options->max_memory};
	pushed_samples samples = {0};
	struct stream stream;
	struct error error;
	bool goes_on = true;

	stream_init(&stream);
	push_sender_move_to(sender, window.from);
	if (replay(&(struct replay_request){&options->directory, 1, &selection}, &stream, &error)) {
		list_pushed_samples(&stream.results,
				    (struct push_choices){options->service, options->label_keys,
							  options->push_format == PUSH_PYROSCOPE},
				    &samples);
		goes_on = push_sender_send(sender, &stream.results, &samples, window.to);
	} else {
		push_sender_give_up(sender, error.message, window.to);
	}
	vec_deinit(&samples);
	stream_deinit(&stream);
	malloc_trim(0);
	stats_account(sender->stats, ROLE_PUSHER);
	return goes_on;
}

bool run_pusher(const struct daemon_options *options, struct daemon_stats *stats, int cursor,
		int channel, struct error *error)
{
	struct push_client *client = push_client_create(options, error);
	struct push_sender sender = {options, stats, client, cursor, channel};

	if (!client)
		return false;
	push_sender_start(&sender);
	send_message(channel, MESSAGE_STARTED, "", -1);
	for (bool goes_on = true; goes_on;) {
		struct window window = find_next_window(&sender);
		u64 due = window.to + (window.may_get_late_events ? LATE_EVENT_TIME : 0),
		    now = unix_now();

		if (window.to && (now >= due || sender.is_flushing))
			goes_on = push_window(&sender, window);
		else if (sender.is_flushing)
			goes_on = false;
		else
			push_sender_wait(&sender,
					 window.to ? monotonic_now() + due - now : UINT64_MAX,
					 true);
	}
	push_client_destroy(client);
	return true;
}
