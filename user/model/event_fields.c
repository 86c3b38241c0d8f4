#include "model/event_fields.h"

#include "model/details.h"

static void add_row(struct fields *fields, const struct event *event, u64 time, const char *detail)
{
	ADD_FIELDS(fields, nonzero_field("time_ns", time),
		   text_field("kind", event_type_of(event)->key), nonzero_field("pid", event->pid),
		   nonzero_field("tid", event->tid), text_field("detail", detail));
}

void add_event_row(struct fields *fields, const struct event *event)
{
	add_row(fields, event, event->time, string_field(fields, NULL, event->text).text);
}

void add_sample_row(struct fields *fields, const struct event *sample)
{
	add_row(fields, sample, is_imported_sum(fields->run, sample) ? 0 : sample->time,
		stack_end_name(sample_stack_end(sample))->key);
	ADD_FIELDS(fields, number_field("stack_id", sample->stack),
		   number_field("count", sample_count(sample)));
}

static void list_dump(struct fields *fields, const struct event *event)
{
	struct details details;

	switch (event->kind) {
	case EVENT_PROCESS:
		ADD_FIELDS(fields, nonzero_field("first_seen_ns", event->value),
			   string_field(fields, "name", event->text),
			   {"place", FIELD_LABELS, {event->labels}});
		break;
	case EVENT_THREAD:
		ADD_FIELDS(fields, string_field(fields, "name", event->text));
		break;
	case EVENT_NOTE:
		ADD_FIELDS(fields, string_field(fields, "text", event->text));
		break;
	case EVENT_EXIT:
		if (event->flags & EXIT_OF_COMMAND)
			ADD_FIELDS(fields, known_field("exit_status", event->value,
						       !(event->flags & COMMAND_RUNS_ON)));
		break;
	case EVENT_LOSS:
		ADD_FIELDS(fields, text_field("cause", loss_cause_name(loss_cause_of(event))->key),
			   number_field("lost", event->value));
		if (loss_cause_of(event) == LOSS_DAMAGED_BATCH)
			ADD_FIELDS(fields, number_field("batches", event->count ?: 1));
		break;
	case EVENT_PROBE_COST:
		decode_details(event, &details);
		ADD_FIELDS(fields, number_field("cost_ns", event->value),
			   number_field("duration_ns", event->count),
			   number_field("hits", detail_amount(&details, DETAIL_HITS)),
			   flag_field("were_off", event->flags & PROBES_WERE_OFF));
		break;
	case EVENT_GAP:
		ADD_FIELDS(fields, number_field("duration_ns", event->count),
			   flag_field("is_rest", event->flags & GAP_IS_INTERVAL));
		break;
	case EVENT_TAKEN_OFF:
		ADD_FIELDS(fields, name_field(fields, event));
		break;
	}
}

static void list_row(struct fields *fields, const struct event *event)
{
	if (event->kind == EVENT_LOSS) {
		add_row(fields, event, event->time, loss_cause_name(loss_cause_of(event))->key);
		ADD_FIELDS(fields, number_field("count", event->value));
	} else if (event->kind == EVENT_TAKEN_OFF) {
		add_row(fields, event, event->time, name_field(fields, event).text);
	} else {
		add_event_row(fields, event);
	}
	if (event->kind == EVENT_PROBE_COST)
		ADD_FIELDS(fields, number_field("duration_ns", event->value));
	else if (event->kind == EVENT_GAP)
		ADD_FIELDS(fields, number_field("duration_ns", event->count));
}

const struct event_fields *event_fields_of(u16 kind)
{
	static const struct event_fields of_core = {0, list_dump, list_row};

	for_each_feature(feature)
		for (const struct event_fields *row = feature->fields; row && row->kind; row++)
			if (row->kind == kind)
				return row;
	return &of_core;
}
