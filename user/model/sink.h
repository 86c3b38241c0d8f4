/*
 * A consumer of the event stream, such as a file that is being written. Embed it in the consumer's
 * own state. Only `destroy` is required. A sink that has failed is only destroyed.
 */
#pragma once

#include "base/error.h"
#include "model/event.h"

struct sink {
	bool (*take)(struct sink *sink, const struct event *event, struct error *error);
	/* While live, several times a second: all events up to `time` have been handed over. */
	bool (*tick)(struct sink *sink, u64 time, struct error *error);
	/* The events have ended, and the run's duration is known. */
	bool (*finish)(struct sink *sink, struct error *error);
	void (*destroy)(struct sink *sink);
	/* As a tick, but someone is about to read what has been written. */
	bool (*flush)(struct sink *sink, u64 time, struct error *error);
};
