/* A call as named values. Zones, marks and the runs of coroutines are written in the same way. */
#include "features/calls/calls.h"

static struct field detail_field(struct fields *fields, const struct details *details,
				 const struct detail_column *column)
{
	if (!has_detail(details, column->detail))
		return (struct field){column->key};
	if (column->form == FORM_ADDRESS || column->form == FORM_TEXT)
		return text_field(column->key,
				  detail_text(details, column->detail, fields_buffer(fields)));
	return (struct field){column->key, FIELD_INTEGER,
			      .integer = details->numbers[column->detail]};
}

/* Those other than `time` and `ticks`. */
static void add_counters(struct fields *fields, const struct details *details, u32 counters)
{
	for (const struct detail_column *column = detail_columns; column->key; column++)
		if (counters & column->counter)
			ADD_FIELDS(fields, detail_field(fields, details, column));
}

static void add_mark(struct fields *fields, const struct event *event,
		     const struct details *details)
{
	static const struct detail_column text = {"text", DETAIL_TEXT, .form = FORM_TEXT},
					  value = {"value", DETAIL_VALUE};

	ADD_FIELDS(fields, detail_field(fields, details, &text),
		   event->kind == EVENT_PLOT ? real_field("value", plot_value(event))
					     : detail_field(fields, details, &value));
}

static void add_async_times(struct fields *fields, const struct event *event,
			    const struct details *details)
{
	u64 running_ns = running_time_of(event, details);

	if (is_async_call(details) && event_has_duration(event))
		ADD_FIELDS(fields, number_field("running_ns", running_ns),
			   number_field("waiting_ns", event->value - running_ns),
			   number_field("excess_ns", detail_amount(details, DETAIL_EXCESS_NS)));
}

void add_call_details(struct fields *fields, const struct event *event, u32 counters)
{
	struct details details;

	decode_details(event, &details);
	add_counters(fields, &details, counters);
	add_mark(fields, event, &details);
	add_async_times(fields, event, &details);
}

void list_call_details(struct fields *fields, const struct event *event)
{
	add_call_details(fields, event, run_counters(fields->run));
}

static struct field duration_field(const char *key, const struct event *event, u64 ns)
{
	return known_field(key, ns, event_has_duration(event));
}

static struct field self_field(const struct event *event, const struct details *details)
{
	return known_field("self_ns", self_time_of(event, details),
			   event_has_duration(event) && !is_async_call(details));
}

static struct field outcome_field(const struct event *event)
{
	return text_field("outcome", event_is(event, IS_SPAN)
					     ? call_outcome_key(call_outcome_of(event))
					     : NULL);
}

void list_call_dump(struct fields *fields, const struct event *event)
{
	struct details details;

	decode_details(event, &details);
	ADD_FIELDS(fields, name_field(fields, event));
	if (event_is(event, IS_SPAN))
		ADD_FIELDS(fields, duration_field("duration_ns", event, event->value),
			   self_field(event, &details), outcome_field(event),
			   flag_field("summed", !event_is_listed(event)));
	list_call_details(fields, event);
}

/* What a line and a row have in common. */
static void add_call(struct fields *fields, const struct event *event, struct details *details,
		     u32 counters)
{
	const struct frame *frame = innermost_frame_of(fields->catalog, event->stack);

	decode_details(event, details);
	add_counters(fields, details, counters);
	ADD_FIELDS(fields, text_field("kind", event_type_of(event)->key),
		   text_field("name", frame_name(fields->catalog, frame)),
		   text_field("module", frame_module_name(fields->catalog, frame)),
		   number_field("pid", event->pid), number_field("tid", event->tid),
		   outcome_field(event));
	add_mark(fields, event, details);
}

void list_call_line(struct fields *fields, const struct event *event)
{
	struct details details;

	if (run_counters(fields->run) & COUNTER_TIME)
		ADD_FIELDS(fields, number_field("time", event_start(event)));
	if (run_counters(fields->run) & COUNTER_TICKS)
		ADD_FIELDS(fields, duration_field("ticks", event, event->value));
	add_call(fields, event, &details, run_counters(fields->run));
}

void list_call_row(struct fields *fields, const struct event *event)
{
	const struct frame *frame = innermost_frame_of(fields->catalog, event->stack);
	struct details details;

	add_call(fields, event, &details, ALL_COUNTERS);
	ADD_FIELDS(fields, number_field("time_ns", event_start(event)),
		   duration_field("duration_ns", event, event->value), self_field(event, &details),
		   string_field(fields, "file", frame->file), nonzero_field("line", frame->line),
		   number_field("stack_id", event->stack));
	add_async_times(fields, event, &details);
}

const struct event_fields calls_fields[] = {{EVENT_CALL, CALL_FIELDS(list_call_line)}, {0}};

const struct sql_definition calls_sql[] = {
	{1,
	 "CREATE TABLE calls (\n"
	 "  id INTEGER PRIMARY KEY, time_ns INTEGER, duration_ns INTEGER,\n"
	 "  cpu_user INTEGER, cpu_system INTEGER, cpu_children_user INTEGER,\n"
	 "  cpu_children_system INTEGER, memory_resident INTEGER, memory_change INTEGER,\n"
	 "  memory_peak INTEGER, memory_swap INTEGER, memory_heap INTEGER,\n"
	 "  io_minor_faults INTEGER, io_major_faults INTEGER, io_bytes_read INTEGER,\n"
	 "  io_bytes_written INTEGER, io_voluntary_switches INTEGER,\n"
	 "  io_involuntary_switches INTEGER, pc_caller TEXT, pc_callee TEXT, caller TEXT,\n"
	 "  event INTEGER, statement TEXT, kind TEXT, name TEXT, module TEXT, pid INTEGER,\n"
	 "  tid INTEGER, outcome TEXT, text TEXT, value, self_ns INTEGER, file TEXT,\n"
	 "  line INTEGER, thread_id INTEGER REFERENCES threads,\n"
	 "  stack_id INTEGER REFERENCES stacks, label_set_id INTEGER,\n"
	 "  running_ns INTEGER, waiting_ns INTEGER, excess_ns INTEGER);\n",
	 "SELECT stack_id FROM calls"},
	{0},
};
