#include "features/dump/events.h"
#include "model/event_fields.h"

static void list_dump(struct fields *fields, const struct event *event)
{
	ADD_FIELDS(fields,
		   string_field(fields, event->kind == EVENT_TASK_STATE ? "reason" : "state",
				event->text));
}

static void list_row(struct fields *fields, const struct event *event)
{
	add_event_row(fields, event);
	ADD_FIELDS(fields, number_field("stack_id", event->stack),
		   number_field("count", sample_count(event)));
}

const struct event_fields dump_fields[] = {
	{EVENT_TASK_STATE, list_dump, list_row},
	{EVENT_THREAD_STATE, list_dump, list_row},
	{0},
};
