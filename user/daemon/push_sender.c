#include "daemon/push_sender.h"

#include <fcntl.h>
#include <poll.h>

#include "base/log.h"
#include "base/text.h"
#include "daemon/children.h"
#include "os/clock.h"
#include "recording/header.h"

/* Pyroscope's defaults are 16,000 samples and a burst of 2 MB, and gRPC's 4 MB. */
#define MAX_REQUEST_SAMPLES 8000
#define MAX_REQUEST_SIZE MIB
#define SMALL_REQUEST_SIZE (64 * KIB)
#define FIRST_BACKOFF (500 * NS_PER_MS)
#define MAX_BACKOFF (60 * NS_PER_SECOND)
#define TRANSIENT_FAILURES 2 /* in a row, which are not shown as an error yet */
#define MAX_LAG (300 * NS_PER_SECOND)
#define CURSOR_NAME "push-cursor"
#define NUMBERS (sizeof(struct push_cursor) / sizeof(u64))
#define NUMBER_SIZE 21 /* fixed, so that a full disk cannot keep the file from changing */
#define CURSOR_SIZE (NUMBERS * NUMBER_SIZE)

struct pushed_profile {
	const struct pushed_sample *samples;
	size_t count;
};

struct request {
	struct buffer body; /* empty once it has been dealt with */
	size_t count, size; /* of its samples; before compression */
	size_t max_count;
	bool may_be_stored;
};

struct delivery {
	struct push_sender *sender;
	struct results *results;
	VEC(struct pushed_profile) profiles;
	struct request requests[PUSH_LANES];
};

static bool push_cursor_write(int file, const struct push_cursor *cursor)
{
	char text[CURSOR_SIZE + 1];
	u64 numbers[NUMBERS];

	memcpy(numbers, cursor, sizeof(numbers));
	for (size_t i = 0; i < NUMBERS; i++)
		sprintf(text + i * NUMBER_SIZE, "%020" PRIu64 "\n", numbers[i]);
	return pwrite(file, text, CURSOR_SIZE, 0) == CURSOR_SIZE;
}

/* False if the file holds none, which leaves a cursor that starts from now. */
static bool push_cursor_read(int file, struct push_cursor *cursor)
{
	char text[CURSOR_SIZE + 1] = {0};
	u64 numbers[NUMBERS] = {0};
	/* Of a shorter one, only the time can be trusted. */
	size_t count = pread(file, text, CURSOR_SIZE, 0) == CURSOR_SIZE ? NUMBERS : 1;

	for (size_t i = 0; i < count; i++)
		numbers[i] = strtoull(text + i * NUMBER_SIZE, NULL, 10);
	memcpy(cursor, numbers, sizeof(numbers));
	if (!numbers[0])
		*cursor = (struct push_cursor){unix_now()};
	return numbers[0];
}

int push_cursor_open(const struct daemon_options *options, int directory,
		     struct daemon_stats *stats, struct error *error)
{
	int file = openat(directory, CURSOR_NAME,
			  O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
	struct push_cursor cursor;

	if (file < 0) {
		error_errno(error, "cannot write %s/" CURSOR_NAME, options->directory);
		return -1;
	}
	if (!push_cursor_read(file, &cursor) && !push_cursor_write(file, &cursor))
		log_notice("Warning: cannot write %s/" CURSOR_NAME ": %m", options->directory);
	/* For retention, which may come before the pusher. */
	stats->pushed_until = stats->loaded_until = cursor.from;
	return file;
}

void push_sender_wait(struct push_sender *sender, u64 deadline, bool is_eager)
{
	for (u64 now; !sender->is_flushing && (now = monotonic_now()) < deadline;) {
		struct pollfd wait = {sender->channel, POLLIN};

		if (poll(&wait, 1, (int)min_u64((deadline - now) / NS_PER_MS + 1, INT32_MAX)) <= 0)
			continue;
		/* We die with the supervisor, so what we sent now would be sent again later. */
		if (wait.revents & POLLHUP)
			_exit(0);
		sender->is_flushing = receive_message(sender->channel).kind != MESSAGE_WINDOW;
		if (is_eager)
			return;
	}
}

static void save_cursor(struct push_sender *sender)
{
	push_cursor_write(sender->cursor_file, &sender->cursor);
}

/* The reason may be the backend's own text. */
static void show_error(struct push_sender *sender, const char *what, const char *reason)
{
	auto_buffer struct buffer text = {0};

	buffer_format(&text, "%s: ", what);
	text_append_printable(&text, reason);
	stats_set_push_error(sender->stats, buffer_string(&text));
}

static void mark_incomplete(struct push_sender *sender, const char *reason)
{
	auto_free char *what = xasprintf("the window from %s did not arrive whole",
					 format_utc(sender->cursor.from).text);

	if (sender->cursor.is_incomplete)
		return;
	sender->cursor.is_incomplete = sender->has_warned = true;
	sender->stats->incomplete_windows++;
	show_error(sender, what, reason);
	log_notice("Warning: %s: %s", what, reason);
}

static void warn_of_repeat(struct push_sender *sender)
{
	sender->stats->push_repeats++;
	log_notice("Warning: a request of the window from %s is sent again, though the backend "
		   "may have stored it",
		   format_utc(sender->cursor.from).text);
}

static void start_window(struct push_sender *sender, u64 from)
{
	sender->cursor = (struct push_cursor){from};
	sender->stats->pushed_until = sender->stats->loaded_until = from;
	save_cursor(sender);
}

void push_sender_start(struct push_sender *sender)
{
	push_cursor_read(sender->cursor_file, &sender->cursor);
	sender->stats->pushed_until = sender->stats->loaded_until = sender->cursor.from;
	sender->has_warned = *sender->stats->push_error;
	for (size_t lane = 0; lane < PUSH_LANES; lane++)
		if (sender->cursor.lanes[lane].is_in_flight)
			warn_of_repeat(sender);
}

void push_sender_move_to(struct push_sender *sender, u64 from)
{
	if (from == sender->cursor.from)
		return;
	if (sender->cursor.digest)
		mark_incomplete(sender, "its recording is gone");
	start_window(sender, from);
}

void push_sender_give_up(struct push_sender *sender, const char *reason, u64 to)
{
	mark_incomplete(sender, reason);
	start_window(sender, to);
}

/* NULL if the lane is done. */
static const struct pushed_profile *profile_of(const struct delivery *delivery, size_t lane)
{
	u64 done = delivery->sender->cursor.lanes[lane].profiles;
	size_t count = delivery->profiles.count;

	return done < count && done * PUSH_LANES + lane < count
		       ? &delivery->profiles.items[done * PUSH_LANES + lane]
		       : NULL;
}

/*
 * To Pyroscope, two profiles with the same labels and time are one that was sent twice. So each
 * part starts a millisecond after the last, for as long as that stays within the window.
 */
static void encode_part(struct delivery *delivery, struct request *request,
			const struct pushed_sample *samples, u64 part)
{
	push_encoder *encode = delivery->sender->options->push_format == PUSH_OTLP
				       ? encode_for_otlp
				       : encode_for_pyroscope;
	struct run *run = &delivery->results->run;
	u64 delay = part < run_duration(run) / NS_PER_MS ? part * NS_PER_MS : part;

	request->body.size = 0;
	run->start_time += delay;
	request->size = encode(&request->body, delivery->results, samples, request->count);
	run->start_time -= delay;
}

/* False if the lane is done. A request that is to be sent again stays as it is. */
static bool prepare_request(struct delivery *delivery, size_t lane)
{
	const struct lane_position *position = &delivery->sender->cursor.lanes[lane];
	const struct pushed_profile *profile = profile_of(delivery, lane);
	struct request *request = &delivery->requests[lane];

	if (!profile || position->samples >= profile->count)
		return false;
	while (!request->body.size) {
		request->count = min_u64(profile->count - position->samples,
					 request->max_count ?: MAX_REQUEST_SAMPLES);
		encode_part(delivery, request, profile->samples + position->samples,
			    position->parts);
		if (request->size > MAX_REQUEST_SIZE && request->count > 1) {
			request->max_count = request->count / 2;
			request->body.size = 0;
		}
	}
	return true;
}

static void advance_lane(struct delivery *delivery, size_t lane)
{
	struct lane_position *position = &delivery->sender->cursor.lanes[lane];
	struct request *request = &delivery->requests[lane];

	position->samples += request->count;
	position->parts++;
	request->body.size = 0;
	request->may_be_stored = false;
	if (position->samples < profile_of(delivery, lane)->count)
		return;
	*position = (struct lane_position){position->profiles + 1};
	request->max_count = 0;
}

/* A limit on the rate never lets through what is larger than its burst. */
static bool needs_halving(const struct delivery *delivery, const struct push_reply *reply)
{
	const struct request *request = &delivery->requests[reply->lane];

	return request->count > 1 &&
	       (reply->outcome == PUSH_TOO_LARGE ||
		(reply->outcome == PUSH_THROTTLED && request->size > SMALL_REQUEST_SIZE &&
		 delivery->sender->failures > TRANSIENT_FAILURES && !request->may_be_stored));
}

/* Returns whether the lane may go on at once. */
static bool take_reply(struct delivery *delivery, const struct push_reply *reply)
{
	struct push_sender *sender = delivery->sender;
	struct request *request = &delivery->requests[reply->lane];
	bool is_halved = needs_halving(delivery, reply);

	sender->cursor.lanes[reply->lane].is_in_flight = false;
	if (is_halved) {
		request->max_count = request->count / 2;
		request->body.size = 0;
	}
	switch (reply->outcome) {
	case PUSH_TAKEN:
		sender->stats->push_requests++;
		advance_lane(delivery, reply->lane);
		return true;
	case PUSH_TOO_LARGE:
	case PUSH_REJECTED:
		if (!is_halved) {
			sender->stats->push_rejections++;
			mark_incomplete(sender, reply->reason.message);
			advance_lane(delivery, reply->lane);
		}
		return true;
	default:
		sender->stats->push_retries++;
		if (reply->may_be_stored && !request->may_be_stored)
			warn_of_repeat(sender);
		request->may_be_stored |= reply->may_be_stored;
		return false;
	}
}

/* False if the pusher is to end instead. */
static bool back_off(struct push_sender *sender, const struct push_reply *failure)
{
	u64 backoff =
		min_u64(FIRST_BACKOFF << min_u64((sender->failures ?: 1) - 1, 16), MAX_BACKOFF);
	/* A fleet that lost its server at one moment must not come back at one moment. */
	u64 jitter = (monotonic_now() * 0x9e3779b97f4a7c15 >> 20) % (backoff / 2);
	u64 pause = max_u64(failure->retry_after_ns, backoff - jitter);

	if (sender->failures == 1 || !sender->has_warned)
		log_notice("Warning: cannot push: %s; the recordings keep until that works",
			   failure->reason.message);
	sender->has_warned = true;
	if (failure->outcome == PUSH_DENIED || pause > FIRST_BACKOFF << (TRANSIENT_FAILURES - 1))
		show_error(sender, "cannot push", failure->reason.message);
	/* A request gets one more try once the daemon is ending. */
	if (sender->is_flushing)
		return false;
	push_sender_wait(sender, monotonic_now() + pause, false);
	return true;
}

/* Sends each lane's next request. Returns how many there were. */
static size_t start_round(struct delivery *delivery)
{
	struct push_sender *sender = delivery->sender;
	size_t count = 0;

	for (size_t lane = 0; lane < PUSH_LANES; lane++) {
		if (!prepare_request(delivery, lane))
			continue;
		sender->cursor.lanes[lane].is_in_flight = true;
		push_client_send(sender->client, lane,
				 buffer_bytes(&delivery->requests[lane].body));
		count++;
	}
	save_cursor(sender);
	return count;
}

static bool send_rounds(struct delivery *delivery)
{
	struct push_sender *sender = delivery->sender;

	for (size_t count; (count = start_round(delivery));) {
		struct push_reply reply, failure = {0};
		size_t failed = 0;

		while (push_client_receive(sender->client, &reply)) {
			if (!take_reply(delivery, &reply) &&
			    (!failed++ || reply.retry_after_ns > failure.retry_after_ns))
				failure = reply;
			save_cursor(sender);
		}
		sender->failures = failed == count ? sender->failures + 1 : 0;
		if (failed && !back_off(sender, &failure))
			return false;
	}
	return true;
}

/* The cursor's places mean something only in the very same list. */
static u64 digest_of(const pushed_samples *samples)
{
	u32 checksum = 0;

	vec_for_each(sample, samples)
		checksum = checksum_of(checksum, &sample->weight, sizeof(sample->weight));
	return pair_key(samples->count + 1, checksum);
}

static bool has_sent_some(const struct push_cursor *cursor)
{
	for (size_t lane = 0; lane < PUSH_LANES; lane++)
		if (cursor->lanes[lane].profiles || cursor->lanes[lane].samples)
			return true;
	return false;
}

static void note_whole_window(struct push_sender *sender, u64 to)
{
	u64 lag = unix_now() - min_u64(to, unix_now());

	sender->stats->whole_windows++;
	if (sender->has_warned)
		log_notice("Pushing works again");
	sender->has_warned = false;
	if (lag > MAX_LAG)
		show_error(sender, "pushing is behind", format_duration(lag).text);
	else
		stats_set_push_error(sender->stats, "");
}

bool push_sender_send(struct push_sender *sender, struct results *results,
		      const pushed_samples *samples, u64 to)
{
	struct delivery delivery = {sender, results};
	u64 digest = digest_of(samples);

	if (digest != sender->cursor.digest && has_sent_some(&sender->cursor)) {
		push_sender_give_up(sender, "the settings changed when only part of it was sent",
				    to);
		return true;
	}
	sender->cursor.digest = digest;
	sender->stats->loaded_until = to;
	for (size_t at = 0; at < samples->count; at += vec_last(&delivery.profiles)->count)
		vec_push(&delivery.profiles,
			 {samples->items + at,
			  count_of_one_profile(samples->items + at, samples->count - at)});

	bool is_done = send_rounds(&delivery);

	/* An empty one says nothing of the backend. */
	if (is_done && samples->count && !sender->cursor.is_incomplete)
		note_whole_window(sender, to);
	if (is_done)
		start_window(sender, to);
	for (size_t lane = 0; lane < PUSH_LANES; lane++)
		buffer_deinit(&delivery.requests[lane].body);
	vec_deinit(&delivery.profiles);
	return is_done;
}
