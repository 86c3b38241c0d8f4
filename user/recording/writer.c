#include "recording/writer.h"

#include <zstd.h>

#include "recording/definitions.h"
#include "recording/event_codec.h"
#include "recording/header.h"

#define FLUSH_INTERVAL (750 * NS_PER_MS)      /* ticks come up to 100 ms apart */
#define SEGMENT_DURATION (60 * NS_PER_SECOND) /* bounds what a damaged batch leaves unnamed */
/* At its low rate, the definitions that each segment repeats would be most of a file. */
#define DAEMON_SEGMENT_DURATION (300 * NS_PER_SECOND)
#define FULL_BATCH_EVENTS 4096 /* decoded, a few such batches fit a core's cache */
#define FULL_BATCH_SIZE MIB
#define COMPRESSION_LEVEL 3

struct writer {
	struct sink sink;
	struct output_file *file;
	const struct run *run;
	struct tasks *tasks;
	ZSTD_CCtx *compressor;
	bool has_header;
	u32 header_checksum;

	u64 segment_start;
	struct definition_writer definitions;
	struct map named_processes, named_threads; /* in this segment: ID to the task's index + 1 */
	VEC(u32) notes;				   /* repeated in each segment */
	u64 lasting_losses[LOSS_CAUSE_LIMIT];	   /* the same */

	struct batch_header batch;
	u64 flushed_until;
	struct writer_progress progress;
	struct event previous;
	u32 last_with_peer; /* the index of that event in the batch */
	struct buffer events, peers, unpacked, stored;
};

static u64 time_in_file(const struct writer *writer, u64 time)
{
	return time - min_u64(time, writer->run->start_time);
}

static bool write_header(struct writer *writer, struct error *error)
{
	auto_buffer struct buffer header = {0};

	writer->has_header = true;
	writer->header_checksum = header_write(&header, writer->run, writer->definitions.catalog);
	fwrite(header.data, 1, header.size, writer->file->stream);
	return output_file_finish(writer->file, error);
}

static void compress_batch(struct writer *writer)
{
	size_t room = ZSTD_compressBound(writer->unpacked.size);

	writer->stored.size = 0;
	writer->stored.size =
		ZSTD_compress2(writer->compressor, buffer_reserve(&writer->stored, room), room,
			       writer->unpacked.data, writer->unpacked.size);
	if (ZSTD_isError(writer->stored.size)) /* with room enough, only memory can fail */
		must_exist(NULL);
}

/* Ends the batch, which then accounts for all up to the Unix time `until`. */
static bool write_batch(struct writer *writer, u64 until, u32 flags, struct error *error)
{
	struct batch_header *batch = &writer->batch;

	if (!writer->has_header && !write_header(writer, error))
		return false;
	writer->unpacked.size = 0;
	definition_writer_flush(&writer->definitions, &writer->unpacked);
	buffer_varint(&writer->unpacked, SECTION_EVENTS);
	buffer_counted(&writer->unpacked, writer->events.data, writer->events.size);
	if (writer->peers.size) {
		buffer_varint(&writer->unpacked, SECTION_PEERS);
		buffer_counted(&writer->unpacked, writer->peers.data, writer->peers.size);
	}
	compress_batch(writer);

	batch->magic = BATCH_MAGIC;
	batch->flags = flags;
	batch->last_time = max_u64(batch->last_time, time_in_file(writer, until));
	if (!batch->event_count)
		batch->first_time = batch->last_time;
	batch->stored_size = writer->stored.size;
	batch->stored_checksum = checksum_of(0, writer->stored.data, writer->stored.size);
	batch->checksum = checksum_of(writer->header_checksum, batch,
				      offsetof(struct batch_header, checksum));
	fwrite(batch, sizeof(*batch), 1, writer->file->stream);
	fwrite(writer->stored.data, 1, writer->stored.size, writer->file->stream);

	writer->flushed_until = batch->last_time;
	*batch = (struct batch_header){.sequence = batch->sequence + 1,
				       .segment = batch->segment,
				       .events_before = batch->events_before + batch->event_count};
	writer->previous = (struct event){0};
	writer->events.size = writer->peers.size = writer->last_with_peer = 0;
	if (!output_file_flush(writer->file, error))
		return false;
	writer->progress.size += sizeof(*batch) + writer->stored.size;
	writer->progress.unwritten = 0;
	return true;
}

static void add_event(struct writer *writer, struct event event)
{
	struct batch_header *batch = &writer->batch;

	event.time = time_in_file(writer, event.time);
	event.stack = define_stack(&writer->definitions, event.stack);
	event.labels = define_labels(&writer->definitions, event.labels);
	event.text = define_string(&writer->definitions, event.text);
	encode_event(&writer->events, &event, &writer->previous);
	writer->previous = event;
	if (event.peer_tid || event.peer_stack) {
		buffer_varint(&writer->peers, batch->event_count - writer->last_with_peer);
		buffer_varint(&writer->peers, event.peer_tid);
		buffer_varint(&writer->peers, define_stack(&writer->definitions, event.peer_stack));
		writer->last_with_peer = batch->event_count;
	}
	batch->first_time =
		batch->event_count++ ? min_u64(batch->first_time, event.time) : event.time;
	batch->last_time = max_u64(batch->last_time, event.time);
}

/* A segment reads on its own, so it names each task before that task's first event in it. */
static void name_tasks(struct writer *writer, const struct event *event)
{
	u32 index = tasks_thread_of(writer->tasks, event);
	const struct task_thread *thread = &writer->tasks->threads.items[index];
	const struct task_process *process = tasks_process_of(writer->tasks, index);
	struct event naming = {
		.time = event->time, .cpu = event->cpu, .pid = event->pid, .tid = event->tid};

	if (map_get(&writer->named_processes, event->pid) != thread->process + 1) {
		map_put(&writer->named_processes, event->pid, thread->process + 1);
		naming.kind = EVENT_PROCESS;
		naming.value = process->start_time;
		naming.text = process->name;
		naming.labels = process->place;
		add_event(writer, naming);
	} else if (map_get(&writer->named_threads, event->tid) == index + 1) {
		return;
	}
	map_put(&writer->named_threads, event->tid, index + 1);
	naming.kind = EVENT_THREAD;
	naming.value = naming.labels = 0;
	naming.text = thread->name;
	add_event(writer, naming);
}

static void forget_segment(struct writer *writer)
{
	definition_writer_deinit(&writer->definitions);
	map_deinit(&writer->named_processes);
	map_deinit(&writer->named_threads);
}

static bool segment_is_full(const struct writer *writer, u64 time)
{
	for (enum section_kind kind = 0; kind < DEFINITION_KINDS; kind++)
		if (writer->definitions.counts[kind] > MAX_SEGMENT_IDS / 2)
			return true;
	return time >= writer->segment_start +
			       (writer->run->series ? DAEMON_SEGMENT_DURATION : SEGMENT_DURATION);
}

static size_t batch_size(const struct writer *writer)
{
	size_t size = writer->events.size + writer->peers.size;

	for (enum section_kind kind = 0; kind < DEFINITION_KINDS; kind++)
		size += writer->definitions.pending[kind].size;
	return size;
}

static bool make_room(struct writer *writer, u64 now, struct error *error)
{
	u64 time = time_in_file(writer, now);
	bool ends_segment = segment_is_full(writer, time);

	if (!ends_segment && writer->batch.event_count < FULL_BATCH_EVENTS &&
	    batch_size(writer) < FULL_BATCH_SIZE)
		return true;
	if (writer->batch.event_count && !write_batch(writer, 0, 0, error))
		return false;
	if (!ends_segment)
		return true;
	forget_segment(writer);
	writer->batch.segment++;
	writer->segment_start = time;
	vec_for_each(note, &writer->notes)
		if (batch_size(writer) < FULL_BATCH_SIZE)
			add_event(writer, (struct event){now, .kind = EVENT_NOTE, .text = *note});
	for (enum loss_cause cause = 0; cause < LOSS_CAUSE_LIMIT; cause++)
		if (writer->lasting_losses[cause])
			add_event(writer,
				  (struct event){now, .count = writer->lasting_losses[cause],
						 .kind = EVENT_LOSS, .flags = cause});
	return true;
}

static bool take(struct sink *sink, const struct event *event, struct error *error)
{
	struct writer *writer = container_of(sink, struct writer, sink);
	struct event peer;

	if (event_names_task(event))
		return true;

	bool has_room = make_room(writer, event->time, error);

	writer->progress.unwritten += event_has_thread(event);
	if (!has_room)
		return false;
	if (event->kind == EVENT_NOTE && writer->notes.count < MAX_NOTES &&
	    !vec_contains(&writer->notes, event->text))
		vec_push(&writer->notes, event->text);
	else if (event->kind == EVENT_LOSS && loss_lasts(loss_cause_of(event)))
		writer->lasting_losses[event->flags] += event->value;
	else if (event_has_thread(event))
		name_tasks(writer, event);
	if (event->peer_tid && tasks_find_peer(writer->tasks, event, &peer))
		name_tasks(writer, &peer);
	add_event(writer, *event);
	if (batch_size(writer) > MAX_BATCH_SIZE / 2)
		return error_set(error, "cannot write %s: one stack's names take more than %zu MB",
				 writer->file->path, MAX_BATCH_SIZE / 2 / MIB);
	return true;
}

static bool tick(struct sink *sink, u64 time, struct error *error)
{
	struct writer *writer = container_of(sink, struct writer, sink);

	if (time_in_file(writer, time) >= writer->flushed_until + FLUSH_INTERVAL)
		return write_batch(writer, time, 0, error);
	return writer->has_header || write_header(writer, error);
}

static bool flush(struct sink *sink, u64 time, struct error *error)
{
	return write_batch(container_of(sink, struct writer, sink), time, 0, error);
}

bool recording_writer_end_window(struct sink *sink, u64 time, struct error *error)
{
	return write_batch(container_of(sink, struct writer, sink), time, BATCH_ENDS_WINDOW, error);
}

struct writer_progress recording_writer_progress(const struct sink *sink)
{
	return container_of(sink, struct writer, sink)->progress;
}

static bool finish(struct sink *sink, struct error *error)
{
	struct writer *writer = container_of(sink, struct writer, sink);

	return write_batch(writer, writer->run->end_time, BATCH_IS_LAST, error);
}

static void destroy(struct sink *sink)
{
	struct writer *writer = container_of(sink, struct writer, sink);

	forget_segment(writer);
	ZSTD_freeCCtx(writer->compressor);
	vec_deinit(&writer->notes);
	buffer_deinit(&writer->events);
	buffer_deinit(&writer->peers);
	buffer_deinit(&writer->unpacked);
	buffer_deinit(&writer->stored);
	free(writer);
}

struct sink *recording_writer_create(struct output_file *file, const struct catalog *catalog,
				     const struct run *run, struct tasks *tasks)
{
	struct writer *writer = NEW(struct writer);

	*writer = (struct writer){
		.sink = {take, tick, finish, destroy, flush},
		.file = file,
		.run = run,
		.tasks = tasks,
		.compressor = must_exist(ZSTD_createCCtx()),
		.definitions.catalog = catalog,
	};
	ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
	return &writer->sink;
}
