#include "output/stream/fields.h"

#include <math.h>

static void add_integer(struct call_fields *fields, const char *key, i64 value, bool is_known)
{
	fields->list[fields->count++] =
		(struct field){key, is_known ? FIELD_INTEGER : FIELD_UNKNOWN, .integer = value};
}

static void add_text(struct call_fields *fields, const char *key, const char *text)
{
	fields->list[fields->count++] =
		(struct field){key, text ? FIELD_TEXT : FIELD_UNKNOWN, .text = text};
}

static void add_detail(struct call_fields *fields, const char *key, enum detail detail,
		       enum detail_form form)
{
	const struct details *details = &fields->details;

	if (form == FORM_ADDRESS || form == FORM_TEXT)
		add_text(fields, key,
			 detail_text(details, detail, &fields->texts[fields->text_count++]));
	else
		add_integer(fields, key, has_detail(details, detail) ? details->numbers[detail] : 0,
			    has_detail(details, detail));
}

static void begin(struct call_fields *fields, const struct event *event)
{
	fields->count = fields->text_count = 0;
	decode_details(event, &fields->details);
}

static void add_counters(struct call_fields *fields, u32 counters)
{
	for (const struct detail_column *column = detail_columns; column->key; column++)
		if (counters & column->counter)
			add_detail(fields, column->key, column->detail, column->form);
}

static void add_mark(struct call_fields *fields, const struct event *event)
{
	add_detail(fields, "text", DETAIL_TEXT, FORM_TEXT);
	if (event->kind == EVENT_PLOT)
		fields->list[fields->count++] =
			(struct field){"value", FIELD_REAL, .real = plot_value(event)};
	else
		add_detail(fields, "value", DETAIL_VALUE, FORM_NUMBER);
}

void list_call_details(struct call_fields *fields, const struct event *event, u32 counters)
{
	begin(fields, event);
	add_counters(fields, counters);
	add_mark(fields, event);
}

void list_call_fields(struct call_fields *fields, const struct catalog *catalog,
		      const struct event *event, u32 counters)
{
	const struct frame *frame = innermost_frame_of(catalog, event->stack);

	begin(fields, event);
	if (counters & COUNTER_TIME)
		add_integer(fields, "time", (i64)min_u64(event_start(event), INT64_MAX), true);
	if (counters & COUNTER_TICKS)
		add_integer(fields, "ticks", (i64)min_u64(event->value, INT64_MAX),
			    event_has_duration(event));
	add_counters(fields, counters);
	add_text(fields, "kind", event_kind_key(event->kind));
	add_text(fields, "name", frame_name(catalog, frame));
	add_text(fields, "module", frame_module_name(catalog, frame));
	add_integer(fields, "pid", event->pid, true);
	add_integer(fields, "tid", event->tid, true);
	add_text(fields, "outcome",
		 event_is_span(event) ? call_outcome_key(call_outcome_of(event)) : NULL);
	add_mark(fields, event);
}

void call_fields_deinit(struct call_fields *fields)
{
	for (size_t i = 0; i < MAX_TEXT_FIELDS; i++)
		buffer_deinit(&fields->texts[i]);
}

const char *name_of_nonfinite(double value)
{
	return isfinite(value) ? NULL : isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
}

void json_call_fields(struct json *json, const struct call_fields *fields, bool with_unknown)
{
	for (const struct field *field = fields->list; field < fields->list + fields->count;
	     field++) {
		if (!field->type && !with_unknown)
			continue;
		json_string(json, field->key);
		if (field->type == FIELD_INTEGER)
			json_int(json, field->integer);
		else if (field->type != FIELD_REAL)
			json_string(json, field->type ? field->text : NULL);
		else if (name_of_nonfinite(field->real))
			json_string(json, name_of_nonfinite(field->real));
		else
			json_double(json, field->real);
	}
}

void describe_call_fields(struct buffer *out, const struct call_fields *fields)
{
	for (const struct field *field = fields->list; field < fields->list + fields->count;
	     field++) {
		if (field->type)
			buffer_format(out, "%s%s=", out->size ? " " : "", field->key);
		if (field->type == FIELD_INTEGER)
			buffer_format(out, "%" PRId64, field->integer);
		else if (field->type == FIELD_REAL)
			buffer_format(out, "%.15g", field->real);
		else if (field->type)
			buffer_text(out, field->text);
	}
}
