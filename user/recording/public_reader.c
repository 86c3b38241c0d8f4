/* The public library: the reader, behind structures that keep their layout. */
#include <fcntl.h>
#include <sys/stat.h>

#include "features/awaits/events.h"
#include "features/calls/events.h"
#include "features/coroutines/events.h"
#include "features/cpu/events.h"
#include "features/dump/events.h"
#include "features/heap/events.h"
#include "features/waits/events.h"
#include "features/zones/events.h"
#include "profbpf/reader.h"
#include "recording/reader.h"

#define SAME_KIND(name) ((int)PROFBPF_##name == (int)(name))

_Static_assert(SAME_KIND(EVENT_CPU_SAMPLE) && SAME_KIND(EVENT_PROCESS) && SAME_KIND(EVENT_THREAD) &&
		       SAME_KIND(EVENT_EXIT) && SAME_KIND(EVENT_LOSS) && SAME_KIND(EVENT_NOTE) &&
		       SAME_KIND(EVENT_WAIT) && SAME_KIND(EVENT_IDLE) && SAME_KIND(WAIT_BLOCKED) &&
		       SAME_KIND(WAIT_RUN_QUEUE) && SAME_KIND(WAIT_THROTTLED) &&
		       SAME_KIND(EVENT_CALL) && SAME_KIND(EVENT_ZONE) && SAME_KIND(EVENT_FRAME) &&
		       SAME_KIND(EVENT_MESSAGE) && SAME_KIND(EVENT_PLOT) &&
		       SAME_KIND(EVENT_PROBE_COST) && SAME_KIND(EVENT_GAP) &&
		       SAME_KIND(EVENT_RUN) && SAME_KIND(EVENT_STALL) &&
		       SAME_KIND(EVENT_COROUTINE) && SAME_KIND(EVENT_AWAIT) &&
		       SAME_KIND(EVENT_CENSUS) && SAME_KIND(EVENT_ALLOCATION) &&
		       SAME_KIND(EVENT_FREE) && SAME_KIND(EVENT_HEAP_END) && SAME_KIND(EVENT_GC) &&
		       SAME_KIND(EVENT_TAKEN_OFF) && SAME_KIND(EVENT_TASK_TIME) &&
		       SAME_KIND(EVENT_TASK_STATE) && SAME_KIND(EVENT_THREAD_STATE) &&
		       SAME_KIND(CALL_RETURNED) && SAME_KIND(CALL_UNWOUND) &&
		       SAME_KIND(CALL_UNFINISHED) && SAME_KIND(CALL_UNTIMED) && SAME_KIND(CALL_CUT),
	       "kinds and outcomes are handed out as they are");

struct profbpf_reader {
	struct catalog catalog;
	struct reader *reader;
	bool has_ended;
	struct profbpf_run run;
	struct profbpf_event event;
	struct profbpf_frame frame;
	struct profbpf_label label;
	struct details details; /* of the event */
	struct buffer text;
};

static bool add_file(struct profbpf_reader *reader, const char *path, struct error *error)
{
	auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return error_errno(error, "cannot read %s", path);
	if (!S_ISREG(status.st_mode))
		return error_set(error, "cannot read %s: it is not a regular file", path);
	return reader_add(reader->reader, take_fd(&fd), path, error);
}

static void describe_run(struct profbpf_reader *reader, size_t file_count)
{
	auto_free struct run *runs = xcalloc(file_count, sizeof(*runs));

	for (size_t i = 0; i < file_count; i++)
		runs[i] = reader_file_run(reader->reader, i);

	struct run run = runs_merged(runs, file_count, 0, UINT64_MAX);

	reader->run = (struct profbpf_run){
		.start_time = run.start_time,
		.duration_ns = run_duration(&run),
		.frequency_hz = run.frequency_hz,
		.truncated = run.truncated,
		.target = catalog_string(&reader->catalog, run.target),
		.host = catalog_string(&reader->catalog, run.host),
		.boot_id = catalog_string(&reader->catalog, run.boot_id),
	};
}

struct profbpf_reader *profbpf_reader_open(const char *const *paths, size_t path_count, char *error,
					   size_t error_size)
{
	struct profbpf_reader *reader = NEW(struct profbpf_reader);
	struct error failure;
	bool is_open = path_count || error_set(&failure, "no recording was named");

	catalog_init(&reader->catalog);
	reader->reader = reader_create(&reader->catalog);
	for (size_t i = 0; i < path_count && is_open; i++)
		is_open = add_file(reader, paths[i], &failure);
	if (is_open) {
		describe_run(reader, path_count);
		return reader;
	}
	if (error)
		snprintf(error, error_size, "%s", failure.message);
	profbpf_reader_close(reader);
	return NULL;
}

void profbpf_reader_close(struct profbpf_reader *reader)
{
	if (!reader)
		return;
	reader_destroy(reader->reader);
	catalog_deinit(&reader->catalog);
	buffer_deinit(&reader->text);
	free(reader);
}

const struct profbpf_run *profbpf_reader_run(const struct profbpf_reader *reader)
{
	return &reader->run;
}

static void describe_traced(struct profbpf_reader *reader, const struct event *event)
{
	decode_details(event, &reader->details);
	reader->event.call_outcome = call_outcome_of(event);
	reader->event.recursive_ns = detail_amount(&reader->details, DETAIL_RECURSIVE_NS);
	reader->event.call_is_sum = event->flags & CALL_IS_SUM;
	if (event_has_duration(event))
		reader->event.self_ns = self_time_of(event, &reader->details);
	if (event->kind == EVENT_PLOT)
		reader->event.plot_value = plot_value(event);
}

static void describe_allocation(struct profbpf_event *described, const struct event *event)
{
	described->address = event->address;
	described->age_ns = event->age;
	described->space = memory_space_keys[space_of(event->flags)];
	described->method = heap_method_names[method_of(event->flags)].key;
	if (event->kind == EVENT_FREE)
		described->free_cause = free_cause_keys[free_cause_of(event)];
}

const struct profbpf_event *profbpf_reader_next(struct profbpf_reader *reader)
{
	const struct event *event = reader_next(reader->reader);

	reader->has_ended = !event;
	reader->details.present = 0;
	if (!event)
		return NULL;

	u32 wait_flags = event->kind == EVENT_WAIT ? event->flags : 0;

	reader->event = (struct profbpf_event){
		.time = event->time,
		.value = event->value,
		.count = sample_count(event),
		.kind = event->kind,
		.file = event->source,
		.cpu = event->cpu,
		.pid = event->pid,
		.tid = event->tid,
		.stack = event->stack,
		.labels = event->labels,
		.stack_is_complete =
			event_has_thread(event) && sample_stack_end(event) == STACK_COMPLETE,
		.text = event->kind == EVENT_LOSS ? loss_cause_name(loss_cause_of(event))->key
						  : catalog_string(&reader->catalog, event->text),
		.life_event = event->kind == EVENT_COROUTINE ? life_event_key(life_event_of(event))
							     : NULL,
		.gc_is_pause = event->kind == EVENT_GC && event->flags & GC_IS_PAUSE,
		.gap_is_rest = event->kind == EVENT_GAP && event->flags & GAP_IS_INTERVAL,
		.wait_kind = wait_flags ? wait_kind_of(event) : 0,
		.wait_goes_on = wait_flags & WAIT_GOES_ON,
		.wait_is_scaled = wait_flags & WAIT_IS_SCALED,
		.peer_tid = event->peer_tid,
		.peer_stack = event->peer_stack,
	};
	if (event_is(event, IS_TRACED))
		describe_traced(reader, event);
	else if (is_alloc_or_free(event))
		describe_allocation(&reader->event, event);
	return &reader->event;
}

/* DETAIL_LIMIT if there is none of that name. */
static enum detail detail_named(const char *name)
{
	for (const struct detail_column *column = detail_columns; column->key; column++)
		if (!strcmp(column->key, name))
			return column->detail;
	return !strcmp(name, "text")	? DETAIL_TEXT
	       : !strcmp(name, "value") ? DETAIL_VALUE
					: DETAIL_LIMIT;
}

bool profbpf_reader_number(struct profbpf_reader *reader, const char *name, int64_t *number)
{
	enum detail detail = detail_named(name);
	bool is_there = has_detail(&reader->details, detail) && !is_text_detail(detail);

	if (is_there)
		*number = reader->details.numbers[detail];
	return is_there;
}

const char *profbpf_reader_text(struct profbpf_reader *reader, const char *name)
{
	enum detail detail = detail_named(name);

	return is_text_detail(detail) ? detail_text(&reader->details, detail, &reader->text) : NULL;
}

const char *profbpf_reader_error(const struct profbpf_reader *reader)
{
	return catalog_is_full(&reader->catalog)
		       ? "the recordings hold too many distinct stacks or names; read fewer at once"
		       : NULL;
}

void profbpf_reader_seek(struct profbpf_reader *reader, uint64_t from, uint64_t to)
{
	reader->has_ended = false;
	reader_seek(reader->reader, from, to);
}

double profbpf_reader_progress(const struct profbpf_reader *reader)
{
	struct reader_progress progress = reader_progress(reader->reader);
	double done = (double)progress.bytes_done / (double)(progress.bytes_total ?: 1);

	return reader->has_ended ? 1 : done;
}

const struct profbpf_frame *profbpf_reader_frame(struct profbpf_reader *reader, uint32_t stack)
{
	const struct catalog *catalog = &reader->catalog;

	if (!stack || stack >= catalog->stacks.count)
		return NULL;

	const struct frame *frame = catalog_frame(catalog, catalog_stack(catalog, stack).frame);
	const struct module *module = catalog_module(catalog, frame->module);

	reader->frame = (struct profbpf_frame){
		.function = catalog_string(catalog, frame->name),
		.module = catalog_string(catalog, module->name),
		.build_id = catalog_string(catalog, module->build_id),
		.file = catalog_string(catalog, frame->file),
		.address = frame->address,
		.line = frame->line,
		.caller = catalog_stack(catalog, stack).caller,
		.is_kernel = frame->flags & FRAME_KERNEL,
		.is_inlined = frame->flags & FRAME_INLINED,
	};
	return &reader->frame;
}

const struct profbpf_label *profbpf_reader_label(struct profbpf_reader *reader, uint32_t labels,
						 size_t index)
{
	const struct catalog *catalog = &reader->catalog;
	size_t count;

	if (labels >= catalog->label_sets.entries.count)
		return NULL;

	const struct label_pair *pairs = catalog_labels(catalog, labels, &count);

	if (index >= count)
		return NULL;
	reader->label = (struct profbpf_label){catalog_string(catalog, pairs[index].key),
					       catalog_string(catalog, pairs[index].value)};
	return &reader->label;
}
