#include "output/json/event_dump.h"

#include "base/json.h"
#include "output/json/labels.h"
#include "output/stream/fields.h"

#define CHECKED_EVENTS 1024 /* between two looks for a failed write */

struct event_dump {
	struct sink sink;
	struct output_file *file;
	const struct results *results;
	struct json json;
	struct call_fields fields;
	u64 event_count;
};

static void text_member(struct event_dump *dump, const char *key, u32 id)
{
	json_string_member(&dump->json, key,
			   id ? catalog_string(&dump->results->catalog, id) : NULL);
}

static void write_run(struct event_dump *dump)
{
	const struct run *run = &dump->results->run;

	json_begin_object(&dump->json);
	json_string_member(&dump->json, "kind", "run");
	json_known_member(&dump->json, "time_ns", run->start_time, run->start_time);
	json_known_member(&dump->json, "duration_ns", run_duration(run), !run->lacks_duration);
	json_known_member(&dump->json, "frequency_hz", run->frequency_hz, run->frequency_hz);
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
	json_known_member(&dump->json, "line", frame->line, frame->line);
	json_string_member(&dump->json, "address", frame->address ? address : NULL);
	json_bool_member(&dump->json, "kernel", frame->flags & FRAME_KERNEL);
	json_bool_member(&dump->json, "inlined", frame->flags & FRAME_INLINED);
	json_end_object(&dump->json);
}

static void write_wait(struct event_dump *dump, const struct event *wait)
{
	json_string_member(&dump->json, "state", wait_kind_name(wait_kind_of(wait))->key);
	json_uint_member(&dump->json, "duration_ns", wait->value);
	json_bool_member(&dump->json, "goes_on", wait->flags & WAIT_GOES_ON);
	json_bool_member(&dump->json, "scaled", wait->flags & WAIT_IS_SCALED);
	text_member(dump, "waker", wait->text);
}

static void write_traced(struct event_dump *dump, const struct event *event)
{
	struct json *json = &dump->json;

	list_call_details(&dump->fields, event, dump->results->run.counters);
	text_member(dump, "name", innermost_frame_of(&dump->results->catalog, event->stack)->name);
	if (event_is_span(event)) {
		json_known_member(json, "duration_ns", event->value, event_has_duration(event));
		json_known_member(json, "self_ns", self_time_of(event, &dump->fields.details),
				  event_has_duration(event));
		json_string_member(json, "outcome", call_outcome_key(call_outcome_of(event)));
		json_bool_member(json, "summed", !event_is_listed(event));
	}
	json_call_fields(json, &dump->fields, true);
}

static void write_coroutine(struct event_dump *dump, const struct event *event)
{
	text_member(dump, "name", innermost_frame_of(&dump->results->catalog, event->stack)->name);
	text_member(dump, event->kind == EVENT_AWAIT ? "reason" : "runtime", event->text);
	json_uint_member(&dump->json, event->kind == EVENT_CENSUS ? "live" : "duration_ns",
			 event->value);
	if (event->kind == EVENT_COROUTINE)
		json_string_member(&dump->json, "what", life_event_key(life_event_of(event)));
}

static void write_block(struct event_dump *dump, const struct event *event)
{
	struct json *json = &dump->json;
	bool is_known = event->kind == EVENT_ALLOCATION || free_cause_of(event) != FREED_UNKNOWN;
	char address[24];

	sprintf(address, "0x%" PRIx64, event->address);
	json_string_member(json, "address", event->address ? address : NULL);
	json_known_member(json, "size", block_size(event), is_known);
	json_known_member(json, "bytes", event->value, is_known);
	json_string_member(json, "space", memory_space_key(space_of(event->flags)));
	json_string_member(json, "method", heap_method_name(method_of(event->flags))->key);
	text_member(dump, space_of(event->flags) == SPACE_POOL ? "pool" : "type", event->text);
	if (knows_type_traits(event->flags)) {
		json_bool_member(json, "is_array", event->flags & BLOCK_IS_ARRAY);
		json_bool_member(json, "has_pointers", event->flags & BLOCK_HAS_POINTERS);
	}
	if (event->kind == EVENT_ALLOCATION)
		return;
	json_string_member(json, "cause", free_cause_key(free_cause_of(event)));
	json_known_member(json, "age_ns", event->age, is_known);
	json_known_member(json, "owner_tid", block_owner(event), is_known);
	if (block_detail(event, DETAIL_GC_CYCLES))
		json_uint_member(json, "gc_cycles", block_detail(event, DETAIL_GC_CYCLES));
}

static void write_cost(struct event_dump *dump, const struct event *cost)
{
	struct details details;

	decode_details(cost, &details);
	json_uint_member(&dump->json, "cost_ns", cost->value);
	json_uint_member(&dump->json, "duration_ns", cost->count);
	json_uint_member(&dump->json, "hits", detail_amount(&details, DETAIL_HITS));
	json_bool_member(&dump->json, "were_off", cost->flags & PROBES_WERE_OFF);
}

static void write_sample(struct event_dump *dump, const struct event *sample)
{
	const struct catalog *catalog = &dump->results->catalog;
	struct json *json = &dump->json;
	u32 frames[MAX_STACK_DEPTH];
	size_t depth = catalog_stack_frames(catalog, sample->stack, frames);

	json_uint_member(json, "count", sample_count(sample));
	if (sample->kind == EVENT_WAIT)
		write_wait(dump, sample);
	else if (event_is_traced(sample))
		write_traced(dump, sample);
	else if (event_is_of_block(sample))
		write_block(dump, sample);
	else if (event_is_of_coroutine(sample))
		write_coroutine(dump, sample);
	else
		json_known_member(json, "cpu_ns", sample->value, sample->value);
	json_string_member(json, "stack_end", stack_end_name(sample_stack_end(sample))->key);
	json_labels_member(&dump->json, "labels", &dump->results->catalog, sample->labels);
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
	case EVENT_WAIT:
	case EVENT_CALL ... EVENT_PLOT:
	case EVENT_RUN ... EVENT_FREE:
		write_sample(dump, event);
		break;
	case EVENT_GC:
		json_uint_member(&dump->json, "duration_ns", event->value);
		json_bool_member(&dump->json, "is_pause", event->flags & GC_IS_PAUSE);
		break;
	case EVENT_PROBE_COST:
		write_cost(dump, event);
		break;
	case EVENT_GAP:
		json_uint_member(&dump->json, "duration_ns", event->count);
		json_bool_member(&dump->json, "is_rest", event->flags & GAP_IS_REST);
		break;
	case EVENT_PROCESS:
		json_known_member(&dump->json, "first_seen_ns", event->value, event->value);
		text_member(dump, "name", event->text);
		json_labels_member(&dump->json, "place", &dump->results->catalog, event->labels);
		break;
	case EVENT_IDLE:
		json_uint_member(&dump->json, "idle_ns", event->value);
		json_uint_member(&dump->json, "duration_ns", event->count);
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
	case EVENT_TAKEN_OFF:
		text_member(dump, "name",
			    innermost_frame_of(&dump->results->catalog, event->stack)->name);
		break;
	case EVENT_EXIT:
		if (event->flags & EXIT_OF_COMMAND)
			json_known_member(&dump->json, "exit_status", event->value,
					  !(event->flags & COMMAND_RUNS_ON));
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

	if (event_is_listed(event) && !results_list(dump->results, event))
		return true;
	if (!dump->event_count++)
		write_run(dump);
	json_begin_object(&dump->json);
	json_string_member(&dump->json, "kind", event_kind_key(event->kind));
	json_known_member(&dump->json, "time_ns", event->time, !is_imported);
	json_known_member(&dump->json, "cpu", event->cpu,
			  !is_imported && event->kind == EVENT_CPU_SAMPLE);
	json_known_member(&dump->json, "pid", event->pid, event->pid);
	json_known_member(&dump->json, "tid", event->tid, event->tid);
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
	call_fields_deinit(&dump->fields);
	free(dump);
}

struct sink *event_dump_create(struct output_file *file, const struct results *results)
{
	struct event_dump *dump = NEW(struct event_dump);

	*dump = (struct event_dump){{take, NULL, finish, destroy}, file, results};
	json_init(&dump->json, output_file_stream(file), false);
	return &dump->sink;
}
