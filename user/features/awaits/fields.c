#include "features/awaits/events.h"
#include "model/event_fields.h"

static void list_dump(struct fields *fields, const struct event *event)
{
	ADD_FIELDS(fields, number_field("duration_ns", event->value),
		   string_field(fields, "reason", event->text),
		   flag_field("parked", !(event->flags & TASK_HOLDS_THREAD)),
		   flag_field("gives_way", event->flags & TASK_GIVES_WAY));
}

static void list_row(struct fields *fields, const struct event *event)
{
	add_event_row(fields, event);
	ADD_FIELDS(fields, number_field("stack_id", event->stack),
		   number_field("count", sample_count(event)),
		   number_field("duration_ns", event->value),
		   text_field("state", event->flags & TASK_GIVES_WAY	  ? "gives_way"
				       : event->flags & TASK_HOLDS_THREAD ? "running"
									  : "parked"));
}

const struct event_fields awaits_fields[] = {{EVENT_TASK_TIME, list_dump, list_row}, {0}};
