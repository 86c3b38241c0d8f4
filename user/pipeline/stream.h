/* Where events go, live or replayed: to the analyses, and then to each sink. */
#pragma once

#include "model/sink.h"
#include "pipeline/stack_trimmer.h"

struct stream {
	struct results results;
	struct stack_trimmer trimmer;
	/* Whoever pairs starts and ends of objects has trimmed them, so that their stacks agree. */
	bool has_trimmed_objects;
	VEC(struct sink *) sinks;
	/* A sink that fails is dropped and the others go on, so a full disk leaves a summary. */
	bool has_failed;
	struct error failure; /* the first */
};

void stream_init(struct stream *stream);
void stream_deinit(struct stream *stream);

/* Takes over the sink. */
void stream_add_sink(struct stream *stream, struct sink *sink);
/* An event of a thread keeps or drops the catalog's pending stack. */
void stream_deliver(struct stream *stream, const struct event *event);
void stream_tick(struct stream *stream, u64 time);
void stream_flush(struct stream *stream, u64 time);
/* False if any sink has failed, now or earlier. */
bool stream_finish(struct stream *stream, struct error *error);
