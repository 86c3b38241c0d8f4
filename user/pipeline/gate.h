/*
 * Lets through what is to be kept of a live run: what lies between --start-at and --stop-at, and
 * with --keep-last only the latest of that. It accounts for the rest as gaps. Names, notes and
 * losses always pass. Times are Unix times.
 */
#pragma once

#include "base/buffer.h"
#include "model/event.h"

typedef void event_visitor(void *context, const struct event *event);

/* Set the members up to `accounted_until`, and zero the rest. In the end, free `held`. */
struct gate {
	event_visitor *pass;
	void *context;
	u64 keep_ns; /* 0 to hold nothing back */
	size_t max_held_size;
	u64 opens_at, closes_at; /* UINT64_MAX until they are known */
	u64 accounted_until;	 /* by what has passed; at first, the start of the run */

	struct buffer held; /* a queue of events, each followed by its payload */
	size_t first_held;
	bool has_overflowed; /* so it has held less than `keep_ns` */
};

void gate_take(struct gate *gate, const struct event *event);
/* Returns the time up to which all that is kept has passed. */
u64 gate_advance(struct gate *gate, u64 now);
/* The same, having let through all that it holds. */
u64 gate_release(struct gate *gate, u64 now);
