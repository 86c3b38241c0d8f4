#include "output/stream/export.h"

#include <errno.h>

#include "base/text.h"
#include "model/event_fields.h"
#include "output/json/fields.h"

#define SENDING_SIZE (64 * KIB)

struct event_stream {
	struct sink sink;
	struct outlet *outlet;
	enum stream_format format;
	struct results *results;
	bool has_started;
	struct fields fields;
	struct buffer lines;
};

/* printf would take longer than all else together. */
static void write_integer(struct buffer *out, i64 value)
{
	char digits[24], *first = digits + sizeof(digits);
	u64 left = value < 0 ? -(u64)value : (u64)value;

	do
		*--first = (char)('0' + left % 10);
	while (left /= 10);
	if (value < 0)
		*--first = '-';
	buffer_append(out, first, digits + sizeof(digits) - first);
}

static void write_json_value(struct buffer *out, const struct field *field)
{
	if (field->type == FIELD_INTEGER)
		write_integer(out, field->integer);
	else if (field->type == FIELD_NUMBER)
		write_integer(out, (i64)min_u64(field->number, INT64_MAX));
	else if (field->type == FIELD_TEXT)
		text_append_quoted(out, field->text);
	else if (field->type == FIELD_UNKNOWN)
		buffer_text(out, "null");
	else if (name_of_nonfinite(field->real))
		text_append_quoted(out, name_of_nonfinite(field->real));
	else
		buffer_format(out, "%.15g", field->real);
}

static void write_tuple(struct buffer *out, const struct fields *fields)
{
	for (size_t i = 0; i < fields->count; i++) {
		buffer_text(out, i ? ", " : "[ ");
		write_json_value(out, &fields->list[i]);
	}
	buffer_text(out, " ]\n");
}

static void write_object(struct buffer *out, const struct fields *fields)
{
	for (size_t i = 0; i < fields->count; i++) {
		buffer_text(out, i ? ",\"" : "{\"");
		buffer_text(out, fields->list[i].key);
		buffer_text(out, "\":");
		write_json_value(out, &fields->list[i]);
	}
	buffer_text(out, "}\n");
}

static void write_element(struct buffer *out, const struct fields *fields)
{
	buffer_text(out, "<event");
	for_each_field_of(field, fields) {
		if (!field->type)
			continue;
		buffer_text(out, " ");
		buffer_text(out, field->key);
		buffer_text(out, "=\"");
		if (field->type == FIELD_TEXT)
			text_append_xml(out, field->text);
		else if (field->type == FIELD_REAL && name_of_nonfinite(field->real))
			buffer_text(out, name_of_nonfinite(field->real));
		else
			write_json_value(out, field);
		buffer_text(out, "\"");
	}
	buffer_text(out, "/>\n");
}

/* All kinds of event have the same keys, so an empty one of any kind gives them. */
static void write_keys(struct buffer *out, struct fields *fields)
{
	struct event event = {0};

	while (!event_fields_of(event.kind)->line)
		event.kind++;
	event_fields_of(event.kind)->line(fields_clear(fields), &event);
	for (size_t i = 0; i < fields->count; i++)
		buffer_format(out, "%s%s", i ? ", " : "# ", fields->list[i].key);
	buffer_text(out, "\n");
}

static bool start(struct event_stream *stream, struct error *error)
{
	auto_buffer struct buffer heading = {0};

	if (stream->has_started)
		return true;
	stream->has_started = true;
	if (stream->format == STREAM_TUPLES)
		write_keys(&heading, &stream->fields);
	if (stream->format == STREAM_XML)
		buffer_text(&heading, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<events>\n");
	return outlet_start(stream->outlet, buffer_bytes(&heading), error);
}

static bool send_lines(struct sink *sink, u64 time, struct error *error)
{
	struct event_stream *stream = container_of(sink, struct event_stream, sink);

	if (!start(stream, error))
		return false;
	if (stream->lines.size)
		outlet_send(stream->outlet, buffer_bytes(&stream->lines));
	stream->lines.size = 0;
	return true;
}

static bool take(struct sink *sink, const struct event *event, struct error *error)
{
	static void (*const writers[])(struct buffer *, const struct fields *) = {
		[STREAM_TUPLES] = write_tuple,
		[STREAM_JSONL] = write_object,
		[STREAM_XML] = write_element,
	};
	struct event_stream *stream = container_of(sink, struct event_stream, sink);
	field_lister *list = event_fields_of(event->kind)->line;

	if (!list || !results_list(stream->results, event) || !outlet_has_room(stream->outlet))
		return true;
	list(fields_clear(&stream->fields), event);
	writers[stream->format](&stream->lines, &stream->fields);
	return stream->lines.size < SENDING_SIZE || send_lines(sink, 0, error);
}

static bool finish(struct sink *sink, struct error *error)
{
	struct event_stream *stream = container_of(sink, struct event_stream, sink);
	const char *ending = stream->format == STREAM_XML ? "</events>\n" : "";

	if (!send_lines(sink, 0, error))
		return false;

	struct outlet_stats account =
		outlet_finish(stream->outlet, bytes_of(ending, strlen(ending)));

	stream->results->quality.is_streamed = true;
	stream->results->quality.missed_by_stream = account.missed;
	/* A reader is free to leave. */
	return !account.failure || account.failure == EPIPE || account.failure == ECONNRESET ||
	       error_set(error, "cannot write the stream: %s", describe_errno(account.failure));
}

static void destroy(struct sink *sink)
{
	struct event_stream *stream = container_of(sink, struct event_stream, sink);

	outlet_destroy(stream->outlet);
	fields_deinit(&stream->fields);
	buffer_deinit(&stream->lines);
	free(stream);
}

struct sink *event_stream_create(struct outlet *outlet, enum stream_format format,
				 struct results *results)
{
	struct event_stream *stream = NEW(struct event_stream);

	*stream = (struct event_stream){{take, send_lines, finish, destroy},
					outlet,
					format,
					results,
					.fields = {&results->catalog, &results->run}};
	return &stream->sink;
}
