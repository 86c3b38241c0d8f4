#include "format/event_dump.h"

#include "base/json.h"

#define CHECKED_EVENTS 1024 /* between two looks for a failed write */

struct event_dump {
	struct sink sink;
	struct output_file *file;
	const struct results *results;
	struct json json;
	u64 event_count;
};

static void text_member(struct event_dump *dump, const char *key, u32 id)
{
	json_string_member(&dump->json, key,
			   id ? catalog_string(&dump->results->catalog, id) : NULL);
}

static void number_member(struct event_dump *dump, const char *key, u64 number, bool is_known)
{
	if (is_known)
		json_uint_member(&dump->json, key, number);
	else
		json_string_member(&dump->json, key, NULL);
}

static void write_run(struct event_dump *dump)
{
	const struct run *run = &dump->results->run;

	json_begin_object(&dump->json);
	json_string_member(&dump->json, "kind", "run");
	number_member(dump, "time_ns", run->start_time, run->start_time);
	number_member(dump, "duration_ns", run_duration(run), !run->lacks_duration);
	number_member(dump, "frequency_hz", run->frequency_hz, run->frequency_hz);
	text_member(dump, "target", run->target);
	text_member(dump, "host", run->host);
	text_member(dump, "boot_id", run->boot_id);
	text_member(dump, "kernel", run->kernel);
	json_bool_member(&dump->json, "truncated", run->truncated);
	json_end_object(&dump->json);
	json_end_line(&dump->json);
}

static void write_frame(struct event_dump *dump, const struct frame *frame)
{
	char address[24];

	sprintf(address, "0x%" PRIx64, frame->address);
	json_begin_object(&dump->json);
	text_member(dump, "name", frame->name);
	text_member(dump, "module", catalog_module(&dump->results->catalog, frame->module)->name);
	text_member(dump, "file", frame->file);
	number_member(dump, "line", frame->line, frame->line);
	json_string_member(&dump->json, "address", frame->address ? address : NULL);
	json_bool_member(&dump->json, "kernel", frame->flags & FRAME_KERNEL);
	json_bool_member(&dump->json, "inlined", frame->flags & FRAME_INLINED);
	json_end_object(&dump->json);
}

static void write_sample(struct event_dump *dump, const struct event *sample)
{
	const struct catalog *catalog = &dump->results->catalog;
	struct json *json = &dump->json;
	u32 frames[MAX_STACK_DEPTH];
	size_t depth = catalog_stack_frames(catalog, sample->stack, frames), label_count;
	const struct label_pair *labels = catalog_labels(catalog, sample->labels, &label_count);

	json_uint_member(json, "count", sample_count(sample));
	number_member(dump, "cpu_ns", sample->value, sample->value);
	json_string_member(json, "stack_end", stack_end_name(sample_stack_end(sample))->key);
	json_string(json, "labels");
	json_begin_object(json);
	for (size_t i = 0; i < label_count; i++)
		json_string_member(json, catalog_string(catalog, labels[i].key),
				   catalog_string(catalog, labels[i].value));
	json_end_object(json);
	json_string(json, "stack");
	json_begin_array(json);
	for (size_t i = 0; i < depth; i++)
		write_frame(dump, catalog_frame(catalog, frames[i]));
	json_end_array(json);
}

static void write_details(struct event_dump *dump, const struct event *event)
{
	switch (event->kind) {
	case EVENT_CPU_SAMPLE:
		write_sample(dump, event);
		break;
	case EVENT_PROCESS:
		number_member(dump, "first_seen_ns", event->value, event->value);
		text_member(dump, "name", event->text);
		break;
	case EVENT_THREAD:
		text_member(dump, "name", event->text);
		break;
	case EVENT_LOSS:
		json_string_member(&dump->json, "cause",
				   loss_cause_name(loss_cause_of(event))->key);
		json_uint_member(&dump->json, "lost", event->value);
		if (loss_cause_of(event) == LOSS_DAMAGED_BATCH)
			json_uint_member(&dump->json, "batches", event->count ?: 1);
		break;
	case EVENT_NOTE:
		text_member(dump, "text", event->text);
		break;
	default:
		break;
	}
}

static bool take(struct sink *sink, const struct event *event, struct error *error)
{
	struct event_dump *dump = container_of(sink, struct event_dump, sink);
	bool is_imported = dump->results->run.lacks_timeline;

	if (!dump->event_count++)
		write_run(dump);
	json_begin_object(&dump->json);
	json_string_member(&dump->json, "kind", event_kind_key(event->kind));
	number_member(dump, "time_ns", event->time, !is_imported);
	number_member(dump, "cpu", event->cpu, !is_imported && event->kind == EVENT_CPU_SAMPLE);
	number_member(dump, "pid", event->pid, event->pid);
	number_member(dump, "tid", event->tid, event->tid);
	write_details(dump, event);
	json_end_object(&dump->json);
	json_end_line(&dump->json);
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
	free(dump);
}

struct sink *event_dump_create(struct output_file *file, const struct results *results)
{
	struct event_dump *dump = NEW(struct event_dump);

	*dump = (struct event_dump){{take, NULL, finish, destroy}, file, results};
	json_init(&dump->json, output_file_stream(file), false);
	return &dump->sink;
}
