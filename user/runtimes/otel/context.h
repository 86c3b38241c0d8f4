/*
 * OpenTelemetry's contexts. A thread's record gives the keys of its attributes by number, and the
 * process publishes their names in a mapping of its own.
 */
#pragma once

#include "base/buffer.h"

#define MAX_OTEL_KEYS 256
#define OTEL_TRACE_ID_SIZE 16
#define OTEL_SPAN_ID_SIZE 8

/* A zeroed one is empty. */
struct otel_keys {
	VEC(char *) names;
};

/* The ProcessContext message that the thread's process publishes. */
bool otel_context_read(u32 tid, struct buffer *message);

/* These leave the keys as they were if they fail. */
bool otel_keys_read(struct otel_keys *keys, u32 tid);
/* The same, from a ProcessContext message. */
bool otel_keys_parse(struct otel_keys *keys, struct bytes message);
void otel_keys_deinit(struct otel_keys *keys);

struct otel_thread {
	struct bytes trace_id, span_id;	    /* empty if no span is active */
	struct bytes values[MAX_OTEL_KEYS]; /* by key; without data if it is not set */
	size_t key_count;		    /* one more than the highest that is set */
};

void otel_thread_parse(struct otel_thread *thread, struct bytes record);
