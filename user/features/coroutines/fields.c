#include "features/calls/calls.h"
#include "features/coroutines/events.h"

static void list_dump(struct fields *fields, const struct event *event)
{
	ADD_FIELDS(
		fields, name_field(fields, event),
		string_field(fields, event->kind == EVENT_AWAIT ? "reason" : "runtime",
			     event->text),
		number_field(event->kind == EVENT_CENSUS ? "live" : "duration_ns", event->value));
	if (event->kind == EVENT_COROUTINE)
		ADD_FIELDS(fields, text_field("what", life_event_key(life_event_of(event))));
}

static void list_row(struct fields *fields, const struct event *event)
{
	bool is_census = event->kind == EVENT_CENSUS;

	add_event_row(fields, event);
	ADD_FIELDS(fields, number_field("stack_id", event->stack),
		   number_field("count", is_census ? event->value : sample_count(event)),
		   known_field("duration_ns", event->value, !is_census));
	if (event->kind == EVENT_COROUTINE)
		ADD_FIELDS(fields, text_field("state", life_event_key(life_event_of(event))));
}

const struct event_fields coroutines_fields[] = {
	{EVENT_RUN, CALL_FIELDS(list_call_line)},
	{EVENT_STALL, CALL_FIELDS(NULL)}, /* the stream has had it as a run */
	{EVENT_COROUTINE, list_dump, list_row},
	{EVENT_AWAIT, list_dump, list_row},
	{EVENT_CENSUS, list_dump, list_row},
	{0},
};

const struct sql_definition coroutines_sql[] = {
	{3,
	 "CREATE TABLE stall_causes (\n"
	 "  function TEXT, file TEXT, line INTEGER, name TEXT, stalls INTEGER, total_ns INTEGER,\n"
	 "  max_ns INTEGER, stack_id INTEGER REFERENCES stacks, handler TEXT);\n",
	 "SELECT stack_id FROM stall_causes WHERE stack_id IS NOT NULL", "stall_causes"},
	{0},
};
