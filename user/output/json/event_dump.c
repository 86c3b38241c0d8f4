#include "output/json/event_dump.h"

#include "model/event_fields.h"
#include "output/json/fields.h"

#define CHECKED_EVENTS 1024 /* between two looks for a failed write */

struct event_dump {
	struct sink sink;
	struct output_file *file;
	const struct results *results;
	struct json json;
	struct fields fields;
	u64 event_count;
};

static void write_line(struct event_dump *dump)
{
	json_begin_object(&dump->json, NULL);
	for_each_field_of(field, &dump->fields)
		json_field(&dump->json, dump->fields.catalog, *field);
	json_end_object(&dump->json);
	json_end_line(&dump->json);
	fields_clear(&dump->fields);
}

static void write_run(struct event_dump *dump)
{
	const struct run *run = &dump->results->run;
	struct fields *fields = &dump->fields;

	ADD_FIELDS(fields, text_field("kind", "run"), nonzero_field("time_ns", run->start_time),
		   known_field("duration_ns", run_duration(run), !run->lacks_duration),
		   nonzero_field("frequency_hz", run->frequency_hz),
		   string_field(fields, "target", run->target),
		   string_field(fields, "host", run->host),
		   string_field(fields, "boot_id", run->boot_id),
		   string_field(fields, "kernel", run->kernel),
		   flag_field("truncated", run->truncated));
	write_line(dump);
}

static void write_event(struct event_dump *dump, const struct event *event)
{
	const struct event_fields *type = event_fields_of(event->kind);
	bool is_imported = dump->results->run.lacks_timeline;
	struct fields *fields = &dump->fields;

	ADD_FIELDS(fields, text_field("kind", event_type_of(event)->key),
		   known_field("time_ns", event->time, !is_imported),
		   known_field("cpu", event->cpu, !is_imported && event_is(event, IS_SAMPLE)),
		   nonzero_field("pid", event->pid), nonzero_field("tid", event->tid));
	if (is_written_with_stack(event))
		ADD_FIELDS(fields, number_field("count", sample_count(event)));
	type->dump(fields, event);
	if (is_written_with_stack(event))
		ADD_FIELDS(fields,
			   text_field("stack_end", stack_end_name(sample_stack_end(event))->key),
			   {"labels", FIELD_LABELS, {event->labels}},
			   {"stack", FIELD_STACK, {event->stack}});
	if (event->peer_tid || event->peer_stack)
		ADD_FIELDS(fields, nonzero_field("peer_tid", event->peer_tid),
			   {"peer_stack", FIELD_STACK, {event->peer_stack}});
	write_line(dump);
}

static bool take(struct sink *sink, const struct event *event, struct error *error)
{
	struct event_dump *dump = container_of(sink, struct event_dump, sink);

	if (event_is_listed(event) && !results_list(dump->results, event))
		return true;
	if (!dump->event_count++)
		write_run(dump);
	write_event(dump, event);
	return dump->event_count % CHECKED_EVENTS || output_file_flush(dump->file, error);
}

static bool finish(struct sink *sink, struct error *error)
{
	struct event_dump *dump = container_of(sink, struct event_dump, sink);

	if (!dump->event_count)
		write_run(dump);
	return output_file_finish(dump->file, error);
}

static void destroy(struct sink *sink)
{
	struct event_dump *dump = container_of(sink, struct event_dump, sink);

	json_deinit(&dump->json);
	fields_deinit(&dump->fields);
	free(dump);
}

struct sink *event_dump_create(struct output_file *file, const struct results *results)
{
	struct event_dump *dump = NEW(struct event_dump);

	*dump = (struct event_dump){{take, NULL, finish, destroy},
				    file,
				    results,
				    .fields = {&results->catalog, &results->run}};
	json_init(&dump->json, file->stream, false);
	return &dump->sink;
}
