/*
 * Gets a window's samples to the backend, and counts what became of them.
 *
 * A request holds one profile, or a part of one. Pyroscope takes or refuses each profile by itself,
 * so after an error it would be unknown which ones of a batch to send again.
 */
#pragma once

#include "daemon/push_client.h"
#include "daemon/stats.h"
#include "output/push/formats.h"

/*
 * How far pushing has come. It is in a file beside the recordings, for restarts to go on from.
 * All members are numbers of 64 bits, and the file holds them in this order.
 */
struct push_cursor {
	u64 from;	   /* the start of the first window that is not done with */
	u64 digest;	   /* of that window's samples; 0 until it is begun */
	u64 is_incomplete; /* some of it will never arrive */
	/* A lane takes every PUSH_LANES-th of the window's profiles, in order. */
	struct lane_position {
		u64 profiles;	    /* that it is done with */
		u64 samples, parts; /* the same, of the next one */
		u64 is_in_flight;   /* a request has been sent, and its reply has not come */
	} lanes[PUSH_LANES];
};

/* Set the members up to `channel`, and zero the rest. */
struct push_sender {
	const struct daemon_options *options;
	struct daemon_stats *stats;
	struct push_client *client;
	int cursor_file, channel; /* the last is to the supervisor */

	struct push_cursor cursor;
	unsigned failures; /* rounds of requests in a row of which none got anywhere */
	bool has_warned;
	bool is_flushing; /* the daemon is ending */
};

/* Opens the cursor's file, and notes its time in the stats; a new one starts from now. Or -1. */
int push_cursor_open(const struct daemon_options *options, int directory,
		     struct daemon_stats *stats, struct error *error);

/* Until a monotonic time, or until the daemon is ending; if `is_eager`, until any message. */
void push_sender_wait(struct push_sender *sender, u64 deadline, bool is_eager);
/* Takes up where the cursor's file says. */
void push_sender_start(struct push_sender *sender);
/* Goes on to the window that starts then. One that was begun counts as lost. */
void push_sender_move_to(struct push_sender *sender, u64 from);
/* Of the cursor's window, which ends at `to`. False if it had to end with some unsent. */
bool push_sender_send(struct push_sender *sender, struct results *results,
		      const pushed_samples *samples, u64 to);
/* In place of that. */
void push_sender_give_up(struct push_sender *sender, const char *reason, u64 to);
