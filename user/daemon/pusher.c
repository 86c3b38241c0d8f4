#include "daemon/pusher.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>

#include "base/log.h"
#include "daemon/children.h"
#include "daemon/push_client.h"
#include "format/push_formats.h"
#include "os/clock.h"
#include "pipeline/replay.h"
#include "recording/archive.h"
#include "recording/file_index.h"

#define CURSOR_NAME "push-cursor"
#define CURSOR_SIZE 42 /* fixed, so that a full disk cannot keep it from changing */
/* Pyroscope's defaults are 16,000 samples and a burst of 2 MB, and gRPC's 4 MB. */
#define MAX_REQUEST_SAMPLES 8000
#define MAX_REQUEST_SIZE MIB
#define FIRST_BACKOFF (500 * NS_PER_MS)
#define MAX_BACKOFF (60 * NS_PER_SECOND)
#define WAIT_REPORTING_TIME (MAX_EVENT_SPAN + NS_PER_SECOND)
#define MAX_CLOCK_ERROR (2 * NS_PER_SECOND)

struct pusher {
	const struct daemon_options *options;
	struct board *board;
	int cursor, channel;
	struct push_client *client;
	u64 from, sent; /* the window from then on has had so many of its samples sent */
	u64 backoff;	/* 0 unless it is failing */
	bool is_rejecting, is_flushing;
};

static bool write_cursor(int cursor, u64 from, u64 sent)
{
	char text[CURSOR_SIZE + 1];

	sprintf(text, "%020" PRIu64 " %020" PRIu64 "\n", from, sent);
	return pwrite(cursor, text, CURSOR_SIZE, 0) == CURSOR_SIZE;
}

static bool read_cursor(int cursor, u64 *from, u64 *sent)
{
	char text[CURSOR_SIZE + 1] = {0}, *rest;

	if (pread(cursor, text, CURSOR_SIZE, 0) != CURSOR_SIZE)
		return false;
	*from = strtoull(text, &rest, 10);
	*sent = strtoull(rest, NULL, 10);
	return *from;
}

int open_push_cursor(const struct daemon_options *options, int directory, struct error *error)
{
	int cursor = openat(directory, CURSOR_NAME,
			    O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
	u64 from, sent;

	if (cursor < 0)
		error_errno(error, "cannot write %s/" CURSOR_NAME, options->directory);
	else if (!read_cursor(cursor, &from, &sent) && !write_cursor(cursor, unix_now(), 0))
		log_notice("Warning: cannot write %s/" CURSOR_NAME ": %m", options->directory);
	return cursor;
}

static void advance(struct pusher *pusher, u64 from, u64 sent)
{
	pusher->from = pusher->board->pushed_until = from;
	pusher->sent = sent;
	write_cursor(pusher->cursor, from, sent);
}

/* Returns early for any message, if `is_eager`. */
static void wait_until(struct pusher *pusher, u64 deadline, bool is_eager)
{
	for (u64 now; !pusher->is_flushing && (now = monotonic_now()) < deadline;) {
		struct pollfd wait = {pusher->channel, POLLIN};

		if (poll(&wait, 1, (int)min_u64((deadline - now) / NS_PER_MS + 1, INT32_MAX)) <= 0)
			continue;
		/* We die with the supervisor, so what we sent now would be sent again later. */
		if (wait.revents & POLLHUP)
			_exit(0);
		pusher->is_flushing = receive_message(pusher->channel).kind != MESSAGE_WINDOW;
		if (is_eager)
			return;
	}
}

struct window {
	u64 from, to; /* `to` is 0 if none has ended yet */
	bool may_get_waits;
};

static struct window find_window_in(const char *path, u64 after)
{
	struct window window = {0};
	struct catalog catalog;
	struct file_index index;

	catalog_init(&catalog);
	if (file_index_init(&index, open(path, O_RDONLY | O_CLOEXEC), &catalog, NULL)) {
		const struct run *run = &index.header.run;

		window = (struct window){max_u64(after, run->start_time), 0, run->has_waits};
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

static struct window find_next_window(struct pusher *pusher)
{
	struct window window = {0};
	struct archive archive;

	archive_init(&archive, pusher->options->directory, NULL);
	/* The clock has been set back. */
	if (pusher->from > unix_now() + MAX_CLOCK_ERROR) {
		u64 start = 0;

		vec_for_each(file, &archive.files)
			start = file->start <= unix_now() ? file->start : start;
		advance(pusher, start ?: unix_now(), 0);
	}
	for (size_t i = 0; i < archive.files.count && !window.to; i++) {
		auto_free char *path = archive_path(&archive, i);

		if (archive.files.items[i].start &&
		    archive_may_cover(&archive, i, pusher->from, unix_now()))
			window = find_window_in(path, pusher->from);
	}
	archive_deinit(&archive);
	return window;
}

static void back_off(struct pusher *pusher, const struct push_reply *reply)
{
	if (!pusher->backoff)
		log_notice("Warning: cannot push: %s; the recordings keep until that works",
			   reply->reason.message);
	pusher->backoff = min_u64(pusher->backoff * 2 ?: FIRST_BACKOFF, MAX_BACKOFF);
	pusher->board->push_retries++;

	/* A fleet that lost its server at one moment must not come back at one moment. */
	u64 now = monotonic_now(),
	    jitter = (now * 0x9e3779b97f4a7c15 >> 20) % (pusher->backoff / 2);

	wait_until(pusher, now + max_u64(reply->retry_after_ns, pusher->backoff - jitter), false);
}

static void note_reply(struct pusher *pusher, const struct push_reply *reply)
{
	bool is_taken = reply->outcome == PUSH_TAKEN;

	if (!is_taken && !pusher->is_rejecting)
		log_notice(
			"Warning: the backend refuses what is pushed, which is not sent again: %s",
			reply->reason.message);
	if (is_taken && (pusher->backoff || pusher->is_rejecting))
		log_notice("Pushing works again");
	pusher->is_rejecting = !is_taken;
	pusher->backoff = 0;
	pusher->board->push_requests += is_taken;
	pusher->board->push_rejections += !is_taken;
}

/* Returns false if it must end with some unsent. */
static bool send_samples(struct pusher *pusher, const struct results *results,
			 const pushed_samples *samples)
{
	push_encoder *encode =
		pusher->options->push_format == PUSH_OTLP ? encode_for_otlp : encode_for_pyroscope;

	for (size_t limit = MAX_REQUEST_SAMPLES; pusher->sent < samples->count;) {
		auto_buffer struct buffer body = {0};
		size_t count = min_u64(samples->count - pusher->sent, limit);
		bool fits = encode(&body, results, samples->items + pusher->sent, count) <=
				    MAX_REQUEST_SIZE ||
			    count == 1;
		struct push_reply reply =
			fits ? push_client_send(pusher->client, buffer_bytes(&body))
			     : (struct push_reply){PUSH_TOO_LARGE};

		if (reply.outcome == PUSH_TOO_LARGE && count > 1) {
			limit = count / 2;
		} else if (reply.outcome != PUSH_TRY_AGAIN) {
			note_reply(pusher, &reply);
			advance(pusher, pusher->from, pusher->sent + count);
		} else if (pusher->is_flushing) {
			return false;
		} else {
			back_off(pusher, &reply);
		}
	}
	return true;
}

static bool push_window(struct pusher *pusher, struct window window)
{
	const struct daemon_options *options = pusher->options;
	struct selection selection = {{MOMENT_UNIX, window.from},
				      {MOMENT_UNIX, window.to},
				      .max_memory = options->max_memory};
	pushed_samples samples = {0};
	struct stream stream;
	struct error error;

	stream_init(&stream);
	if (window.from != pusher->from)
		advance(pusher, window.from, 0);
	if (replay(&(struct replay_request){&options->directory, 1, &selection}, &stream, &error))
		list_pushed_samples(&stream.results,
				    (struct push_choices){options->service, options->label_keys,
							  options->push_format == PUSH_PYROSCOPE},
				    &samples);
	else
		log_notice("Warning: a window cannot be pushed: %s", error.message);

	bool is_sent = send_samples(pusher, &stream.results, &samples);

	if (is_sent)
		advance(pusher, window.to, 0);
	vec_deinit(&samples);
	stream_deinit(&stream);
	malloc_trim(0);
	board_account(pusher->board, ROLE_PUSHER);
	return is_sent;
}

bool run_pusher(const struct daemon_options *options, struct board *board, int cursor, int channel,
		struct error *error)
{
	struct pusher pusher = {options, board, cursor, channel,
				push_client_create(options, error)};

	if (!pusher.client)
		return false;
	if (!read_cursor(cursor, &pusher.from, &pusher.sent))
		pusher.from = unix_now();
	board->pushed_until = pusher.from;
	send_message(channel, MESSAGE_STARTED, "", -1);
	for (bool goes_on = true; goes_on;) {
		struct window window = find_next_window(&pusher);
		u64 due = window.to + (window.may_get_waits ? WAIT_REPORTING_TIME : 0),
		    now = unix_now();

		if (window.to && (now >= due || pusher.is_flushing))
			goes_on = push_window(&pusher, window);
		else if (pusher.is_flushing)
			goes_on = false;
		else
			wait_until(&pusher, window.to ? monotonic_now() + due - now : UINT64_MAX,
				   true);
	}
	push_client_destroy(pusher.client);
	return true;
}
