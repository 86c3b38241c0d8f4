#include "recording/reader.h"

#include "recording/batch_decoder.h"
#include "recording/definitions.h"

/* Beyond one batch a file. With more overlap, events come out of order, to bound memory. */
#define SPARE_OPEN_BATCHES 16
#define PREFETCH_DISTANCE (4 * sizeof(struct event))
#define MAX_OPEN_FILES 64 /* later ones are opened again for each batch */

struct source {
	struct file_index index;
	u32 first_of_series; /* its events' `source` */
	u32 first_segment;   /* that is read */
	u32 segment;	     /* that `definitions` holds */
	struct definition_reader definitions;
};

struct open_batch {
	u64 time; /* of its next event */
	const struct event *next, *end;
	struct event *events;
	u32 capacity;
	u32 job; /* its number, which breaks ties */
	u8 *payloads;
	struct deferred_stacks *stacks; /* it may outlast its segment */
};

struct reader {
	struct catalog *catalog;
	VEC(struct source) sources;
	struct map series; /* to the first source + 1 */
	u64 from, to;
	bool defers_stacks;
	VEC(struct batch_job) jobs;
	size_t next_job;
	struct batch_decoder *decoder; /* NULL until the first event is asked for */
	VEC(struct open_batch) open;   /* a priority queue, by each one's next event */
	struct decoded_batch spare;
	u64 next_job_time;
	struct reader_progress progress;
};

struct reader *reader_create(struct catalog *catalog)
{
	struct reader *reader = NEW(struct reader);

	*reader = (struct reader){catalog, .to = UINT64_MAX};
	return reader;
}

void reader_seek(struct reader *reader, u64 from, u64 to)
{
	batch_decoder_destroy(reader->decoder);
	reader->decoder = NULL;
	vec_for_each(batch, &reader->open) {
		free(batch->events);
		free(batch->payloads);
		deferred_stacks_release(batch->stacks);
	}
	vec_for_each(source, &reader->sources)
		definition_reader_deinit(&source->definitions);
	reader->open.count = reader->jobs.count = reader->next_job = reader->next_job_time = 0;
	reader->progress = (struct reader_progress){0};
	reader->from = from;
	reader->to = to;
}

void reader_destroy(struct reader *reader)
{
	reader_seek(reader, 0, 0);
	vec_for_each(source, &reader->sources)
		file_index_deinit(&source->index);
	decoded_batch_deinit(&reader->spare);
	vec_deinit(&reader->sources);
	map_deinit(&reader->series);
	vec_deinit(&reader->jobs);
	vec_deinit(&reader->open);
	free(reader);
}

bool reader_add(struct reader *reader, int fd, const char *name, struct error *error)
{
	struct source source = {.definitions.catalog = reader->catalog};
	bool ok = file_index_init(&source.index, fd, reader->catalog, error);

	if (ok && reader->sources.count == MAX_MERGED_FILES)
		ok = error_set(error, "at most %u files can be read at once", MAX_MERGED_FILES);
	if (!ok) {
		file_index_deinit(&source.index);
		return error_prefix(error, "%s", name);
	}
	if (reader->sources.count >= MAX_OPEN_FILES)
		file_index_close(&source.index, name);

	u64 series = source.index.header.run.series;

	if (series && !map_get(&reader->series, series))
		map_put(&reader->series, series, reader->sources.count + 1);
	source.first_of_series =
		series ? map_get(&reader->series, series) - 1 : reader->sources.count;
	vec_push(&reader->sources, source);
	return true;
}

struct run reader_file_run(const struct reader *reader, size_t source)
{
	return reader->sources.items[source].index.header.run;
}

/* Queues a file's batches, from the start of the first segment that reaches into the range. */
static void plan_source(struct reader *reader, u32 number)
{
	struct source *source = &reader->sources.items[number];
	const struct file_index *index = &source->index;
	const struct batch_entry *batches = index->batches.items;
	u64 earliest = UINT64_MAX;
	size_t first = 0;

	while (first < index->batches.count && batches[first].last_time < reader->from)
		first++;
	while (first && first < index->batches.count &&
	       batches[first - 1].segment == batches[first].segment)
		first--;
	source->first_segment = first < index->batches.count ? batches[first].segment : 0;
	for (size_t i = index->batches.count; i-- > first;) {
		earliest = min_u64(earliest, batches[i].first_time);
		if (earliest < reader->to)
			vec_push(&reader->jobs, {index, &batches[i], earliest, number});
	}
	reader->progress.stray_bytes += index->stray_size;
}

static int compare_jobs(const void *left, const void *right)
{
	const struct batch_job *a = left, *b = right;

	return COMPARE(a->earliest, b->earliest) ?: COMPARE(a->source, b->source) ?: COMPARE(a->entry, b->entry);
}

static void start_decoding(struct reader *reader)
{
	for (u32 i = 0; i < reader->sources.count; i++)
		plan_source(reader, i);
	vec_sort(&reader->jobs, compare_jobs);
	vec_for_each(job, &reader->jobs)
		reader->progress.bytes_total += job->entry->stored_size;
	reader->decoder = batch_decoder_create(reader->jobs.items, reader->jobs.count);
}

static bool read_all_definitions(const struct reader *reader, struct source *source, u32 segment,
				 const struct decoded_batch *batch)
{
	if (segment != source->segment)
		definition_reader_deinit(&source->definitions);
	source->segment = segment;
	if (reader->defers_stacks && !source->definitions.deferred)
		definition_reader_defer_stacks(&source->definitions);
	for (enum section_kind kind = 0; kind < DEFINITION_KINDS; kind++)
		if (batch->definitions[kind].size &&
		    !read_definitions(&source->definitions, kind, batch->definitions[kind]))
			return false;
	return true;
}

static bool is_wanted(const struct reader *reader, const struct event *event)
{
	if (event->time >= reader->from)
		return event->time < reader->to;
	return event_names_task(event) || event->kind == EVENT_NOTE ||
	       (event->kind == EVENT_LOSS && loss_lasts(loss_cause_of(event)));
}

static void translate_events(const struct reader *reader, const struct source *source,
			     struct decoded_batch *batch)
{
	const struct definition_reader *definitions = &source->definitions;
	u32 identity = source->first_of_series;
	struct event *kept = batch->events.items;

	vec_for_each(event, &batch->events) {
		if (!is_wanted(reader, event))
			continue;
		/* A segment repeats such losses, for one who has not read those before it. */
		if (event->kind == EVENT_LOSS && !event->value &&
		    loss_lasts(loss_cause_of(event))) {
			if (source->segment != source->first_segment)
				continue;
			event->value = event->count;
			event->count = 0;
		}
		event->source = identity;
		event->stack = defined_id(definitions, SECTION_STACKS, event->stack);
		if (event->labels | event->text | event->peer_stack) {
			event->peer_stack =
				defined_id(definitions, SECTION_STACKS, event->peer_stack);
			event->labels = defined_id(definitions, SECTION_LABEL_SETS, event->labels);
			event->text = defined_id(definitions, SECTION_STRINGS, event->text);
		}
		if (kept != event)
			*kept = *event;
		kept++;
	}
	batch->events.count = kept ? (size_t)(kept - batch->events.items) : 0;
}

/* A batch from before the range took none of its events, but may have held their names. */
static void replace_with_loss(const struct reader *reader, const struct batch_entry *entry,
			      struct decoded_batch *batch)
{
	batch->events.count = batch->unknown_events = 0;
	vec_push(&batch->events, {.time = max_u64(entry->first_time, reader->from),
				  .kind = EVENT_LOSS,
				  .flags = LOSS_DAMAGED_BATCH,
				  .value = entry->last_time < reader->from ? 0 : entry->event_count,
				  .count = entry->batch_count});
}

static bool comes_first(const struct open_batch *a, const struct open_batch *b)
{
	return (a->time < b->time) | ((a->time == b->time) & (a->job < b->job));
}

static void swap_batches(struct open_batch *a, struct open_batch *b)
{
	struct open_batch held = *a;

	*a = *b;
	*b = held;
}

static void open_next_batch(struct reader *reader)
{
	const struct batch_job *job = &reader->jobs.items[reader->next_job++];
	struct source *source = &reader->sources.items[job->source];
	struct decoded_batch *batch = &reader->spare;

	if (catalog_is_full(reader->catalog)) {
		reader->next_job = reader->jobs.count;
		return;
	}
	batch_decoder_next(reader->decoder, batch);
	if (batch->is_damaged || !read_all_definitions(reader, source, job->entry->segment, batch))
		replace_with_loss(reader, job->entry, batch);
	translate_events(reader, source, batch);
	reader->progress.batches++;
	reader->progress.bytes_done += job->entry->stored_size;
	reader->progress.unknown_events += batch->unknown_events;

	struct deferred_stacks *stacks = batch->events.count ? source->definitions.deferred : NULL;

	if (stacks) {
		stacks->users++;
		reader->progress.deferred_size =
			max_u64(reader->progress.deferred_size,
				stacks->list.count * (sizeof(struct deferred_stack) + sizeof(u32)));
	}
	if (job->entry == vec_last(&job->file->batches))
		definition_reader_deinit(&source->definitions);
	if (!batch->events.count)
		return;
	vec_push(&reader->open, {batch->events.items->time, batch->events.items,
				 batch->events.items + batch->events.count, batch->events.items,
				 batch->events.capacity, reader->next_job, .stacks = stacks});
	if (batch->has_payloads) {
		vec_last(&reader->open)->payloads = batch->unpacked.data;
		batch->unpacked = (struct buffer){0};
	}
	batch->events.items = NULL;
	batch->events.count = batch->events.capacity = 0;

	struct open_batch *queue = reader->open.items;

	for (size_t at = reader->open.count - 1;
	     at && comes_first(&queue[at], &queue[(at - 1) / 2]); at = (at - 1) / 2)
		swap_batches(&queue[at], &queue[(at - 1) / 2]);
}

/* After the first of the queue has moved on, or run out. */
static void restore_order(struct reader *reader)
{
	struct open_batch *queue = reader->open.items;

	if (queue->next == queue->end) {
		vec_deinit(&reader->spare.events);
		reader->spare.events.items = queue->events;
		reader->spare.events.capacity = queue->capacity;
		free(queue->payloads);
		deferred_stacks_release(queue->stacks);
		*queue = queue[--reader->open.count];
	} else {
		queue->time = queue->next->time;
	}
	for (size_t at = 0, child; (child = 2 * at + 1) < reader->open.count; at = child) {
		if (child + 1 < reader->open.count)
			child += comes_first(&queue[child + 1], &queue[child]);
		if (!comes_first(&queue[child], &queue[at]))
			break;
		swap_batches(&queue[at], &queue[child]);
	}
}

/* Opens each batch that could hold the next event. */
__attribute__((noinline)) static void open_due_batches(struct reader *reader)
{
	if (!reader->decoder)
		start_decoding(reader);
	while (reader->next_job < reader->jobs.count) {
		reader->next_job_time = reader->jobs.items[reader->next_job].earliest;
		if (reader->open.count >= reader->sources.count + SPARE_OPEN_BATCHES ||
		    (reader->open.count && reader->next_job_time >= reader->open.items->time))
			return;
		open_next_batch(reader);
	}
	reader->next_job_time = UINT64_MAX;
}

const struct event *reader_next(struct reader *reader)
{
	if (reader->open.count)
		restore_order(reader);
	if (!reader->open.count || reader->next_job_time < reader->open.items->time)
		open_due_batches(reader);
	if (!reader->open.count)
		return NULL;
	__builtin_prefetch((const void *)((uintptr_t)reader->open.items->next + PREFETCH_DISTANCE));
	return reader->open.items->next++;
}

void reader_defer_stacks(struct reader *reader)
{
	reader->defers_stacks = true;
}

u32 reader_stack(struct reader *reader, u32 index)
{
	return index ? deferred_stack_id(reader->open.items->stacks, reader->catalog, index) : 0;
}

struct reader_progress reader_progress(const struct reader *reader)
{
	return reader->progress;
}
