/* How far pushing has come. It is in a file beside the recordings, for restarts to go on from. */
#pragma once

#include "base/error.h"
#include "options/daemon.h"

#define PUSH_LANES 8 /* requests that are under way at once */

/* All members are numbers of 64 bits, and the file holds them in this order. */
struct push_cursor {
	u64 from;	   /* the start of the first window that is not done with */
	u64 digest;	   /* of that window's samples; 0 until it is begun */
	u64 is_incomplete; /* some of it will never arrive */
	/* A lane takes every PUSH_LANES-th of the window's profiles, in order. */
	struct lane_position {
		u64 profiles;	    /* that it is done with */
		u64 samples, parts; /* the same, of the next one */
		u64 is_under_way;   /* a request has been sent, and its reply has not come */
	} lanes[PUSH_LANES];
};

/* A new one starts from now. Returns the descriptor, or -1. */
int push_cursor_open(const struct daemon_options *options, int directory, struct error *error);
/* False if the file holds none, which leaves a cursor that starts from now. */
bool push_cursor_read(int file, struct push_cursor *cursor);
bool push_cursor_write(int file, const struct push_cursor *cursor);
