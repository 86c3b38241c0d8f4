#include "pipeline/stream.h"

void stream_init(struct stream *stream)
{
	*stream = (struct stream){.trimmer = {&stream->results}};
	results_init(&stream->results);
}

void stream_deinit(struct stream *stream)
{
	vec_for_each(sink, &stream->sinks)
		if (*sink)
			(*sink)->destroy(*sink);
	vec_deinit(&stream->sinks);
	free(stream->trimmer.occurrences);
	results_deinit(&stream->results);
}

void stream_add_sink(struct stream *stream, struct sink *sink)
{
	vec_push(&stream->sinks, sink);
}

static struct error *error_slot(struct stream *stream)
{
	return stream->has_failed ? NULL : &stream->failure;
}

static void drop(struct stream *stream, struct sink **sink)
{
	stream->has_failed = true;
	(*sink)->destroy(*sink);
	*sink = NULL;
}

void stream_deliver(struct stream *stream, const struct event *event)
{
	struct event trimmed;

	if (stream->trimmer.room && event_has_thread(event) &&
	    !(stream->has_trimmed_objects && event_is_paired(event))) {
		trimmed = *event;
		trim_event(&stream->trimmer, &trimmed);
		event = &trimmed;
	}
	results_take(&stream->results, event);
	vec_for_each(sink, &stream->sinks)
		if (*sink && (*sink)->take && !(*sink)->take(*sink, event, error_slot(stream)))
			drop(stream, sink);
}

void stream_tick(struct stream *stream, u64 time)
{
	stream->results.run.end_time = max_u64(time, stream->results.run.end_time);
	vec_for_each(sink, &stream->sinks)
		if (*sink && (*sink)->tick && !(*sink)->tick(*sink, time, error_slot(stream)))
			drop(stream, sink);
}

void stream_flush(struct stream *stream, u64 time)
{
	stream_tick(stream, time);
	vec_for_each(sink, &stream->sinks)
		if (*sink && (*sink)->flush && !(*sink)->flush(*sink, time, error_slot(stream)))
			drop(stream, sink);
}

bool stream_finish(struct stream *stream, struct error *error)
{
	vec_for_each(sink, &stream->sinks)
		if (*sink && (*sink)->finish && !(*sink)->finish(*sink, error_slot(stream)))
			drop(stream, sink);
	return !stream->has_failed || error_set(error, "%s", stream->failure.message);
}
