#include "features/waits/events.h"
#include "model/event_fields.h"

static void add_wait(struct fields *fields, const struct event *wait)
{
	ADD_FIELDS(fields, text_field("state", wait_kind_names[wait_kind_of(wait)].key),
		   number_field("duration_ns", wait->value));
}

static void list_dump(struct fields *fields, const struct event *wait)
{
	add_wait(fields, wait);
	ADD_FIELDS(fields, flag_field("goes_on", wait->flags & WAIT_GOES_ON),
		   flag_field("scaled", wait->flags & WAIT_IS_SCALED),
		   string_field(fields, "waker", wait->text));
}

static void list_row(struct fields *fields, const struct event *wait)
{
	add_sample_row(fields, wait);
	add_wait(fields, wait);
	ADD_FIELDS(fields, string_field(fields, "waker", wait->text));
}

const struct event_fields waits_fields[] = {{EVENT_WAIT, list_dump, list_row}, {0}};

const struct sql_definition waits_sql[] = {
	{5,
	 "CREATE VIEW waits AS\n"
	 "  SELECT e.id, e.time_ns, (e.time_ns - (SELECT start_ns FROM run)) / 1e9 AS seconds,\n"
	 "    e.pid, p.comm, e.tid, t.name AS thread, e.state, e.duration_ns, e.count, e.waker,\n"
	 "    e.stack_id, e.label_set_id, e.detail AS stack_end\n"
	 "  FROM events e\n"
	 "  JOIN threads t ON t.id = e.thread_id JOIN processes p ON p.id = t.process_id\n"
	 "  WHERE e.kind = 'wait';\n"},
	{0},
};
