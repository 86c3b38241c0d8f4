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

/* Zero it, and give it the members up to `context`. */
struct push_sender {
	const struct daemon_options *options;
	struct daemon_stats *stats;
	struct push_client *client;
	int cursor_file;
	/* Between two tries. False if the pusher is to end instead. */
	bool (*wait)(void *context, u64 ns);
	void *context;

	struct push_cursor cursor;
	unsigned failures; /* rounds of requests in a row of which none got anywhere */
	bool has_warned;
};

/* Takes up where the cursor's file says. */
void push_sender_start(struct push_sender *sender);
/* Goes on to the window that starts then. One that was begun counts as lost. */
void push_sender_move_to(struct push_sender *sender, u64 from);
/* Of the cursor's window, which ends at `to`. False if it had to end with some unsent. */
bool push_sender_send(struct push_sender *sender, struct results *results,
		      const pushed_samples *samples, u64 to);
/* In place of that. */
void push_sender_give_up(struct push_sender *sender, const char *reason, u64 to);
