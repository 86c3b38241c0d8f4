#include "recording/batch_decoder.h"

#include <pthread.h>
#include <sched.h>
#include <zstd.h>

#include "recording/event_codec.h"

#define MAX_WORKERS 4
#define SLOTS 6 /* how far decoding runs ahead */

struct scratch {
	ZSTD_DCtx *decompressor;
	struct buffer stored;
};

struct batch_decoder {
	const struct batch_job *jobs;
	size_t job_count;
	pthread_t workers[MAX_WORKERS];
	size_t worker_count;
	struct scratch own; /* the caller works too, rather than wait */

	pthread_mutex_t lock;
	pthread_cond_t changed;
	size_t claimed, taken; /* counts of jobs; job N uses slot N % SLOTS */
	bool should_stop;
	bool is_done[SLOTS];
	struct decoded_batch slots[SLOTS];
};

void decoded_batch_deinit(struct decoded_batch *batch)
{
	buffer_deinit(&batch->unpacked);
	vec_deinit(&batch->events);
}

static bool unpack(struct scratch *scratch, const struct batch_job *job, struct buffer *unpacked)
{
	size_t stored_size = job->entry->stored_size;
	u8 *stored = buffer_reserve(&scratch->stored, stored_size);

	if (!file_index_read(job->file, job->entry, stored))
		return false;

	u64 size = ZSTD_getFrameContentSize(stored, stored_size);

	if (size > MAX_BATCH_SIZE) /* as its codes for errors are */
		return false;
	if (!scratch->decompressor)
		scratch->decompressor = must_exist(ZSTD_createDCtx());
	if (ZSTD_decompressDCtx(scratch->decompressor, buffer_reserve(unpacked, size), size, stored,
				stored_size) != size)
		return false;
	unpacked->size = size;
	return true;
}

/* Events of one time must keep their order, as a name comes before what it names. */
static int compare_events(const void *left, const void *right)
{
	const struct event *a = left, *b = right;

	return COMPARE(a->time, b->time) ?: COMPARE(a->source, b->source);
}

/* The events are still in the file's order, and each has its index there as its `source`. */
static bool decode_peers(struct bytes in, u64 event_count, struct decoded_batch *batch)
{
	for (u64 index = 0, at = 0, entries = 0; in.size; entries++) {
		u64 step = bytes_varint(&in), tid = bytes_varint(&in), stack = bytes_varint(&in);

		if (in.failed || step >= event_count - index || (entries && !step))
			return false;
		index += step;
		while (at < batch->events.count && batch->events.items[at].source < index)
			at++;
		if (at < batch->events.count && batch->events.items[at].source == index) {
			batch->events.items[at].peer_tid = tid;
			batch->events.items[at].peer_stack = stack;
		}
	}
	return true;
}

static bool decode_events(struct bytes in, struct bytes peers, const struct batch_job *job,
			  struct decoded_batch *batch)
{
	const struct batch_entry entry = *job->entry;
	const struct event *previous = &(struct event){.time = job->file->header.run.start_time};
	bool is_sorted = true, has_payloads = false;
	u64 latest = 0, known_kinds = 0;
	size_t count = 0;

	for (enum event_kind kind = 0; kind < EVENT_KIND_LIMIT; kind++)
		known_kinds |= (u64) !!event_types[kind].key << kind;
	vec_reserve(&batch->events, entry.event_count);
	for (u64 i = 0; i < entry.event_count; i++) {
		struct event *event = &batch->events.items[count];

		decode_event(&in, event, previous);
		previous = event;
		if (in.failed || event->time < entry.first_time || event->time > entry.last_time)
			return false;
		if (event->kind >= EVENT_KIND_LIMIT || !(known_kinds >> event->kind & 1))
			continue;
		is_sorted &= event->time >= latest;
		latest = event->time;
		has_payloads |= !!event->payload;
		/* The source is free until the merge, and wide enough for MAX_BATCH_EVENTS. */
		event->source = i;
		count++;
	}
	batch->events.count = count;
	batch->has_payloads = has_payloads;
	batch->unknown_events = entry.event_count - count;
	if (in.size || !decode_peers(peers, entry.event_count, batch))
		return false;
	if (!is_sorted)
		vec_sort(&batch->events, compare_events);
	return true;
}

static bool decode(struct scratch *scratch, const struct batch_job *job,
		   struct decoded_batch *batch)
{
	struct bytes events = {0}, peers = {0};

	batch->unpacked.size = batch->events.count = 0;
	memset(batch->definitions, 0, sizeof(batch->definitions));
	if (!unpack(scratch, job, &batch->unpacked))
		return false;

	struct bytes in = buffer_bytes(&batch->unpacked);

	while (in.size) {
		u64 kind = bytes_varint(&in);
		struct bytes section = bytes_counted(&in);

		if (kind < DEFINITION_KINDS)
			batch->definitions[kind] = section;
		else if (kind == SECTION_EVENTS)
			events = section;
		else if (kind == SECTION_PEERS)
			peers = section;
	}
	return !in.failed && decode_events(events, peers, job, batch);
}

/* Called with the lock held. Does one job, or waits for something to change. */
static void work_or_wait(struct batch_decoder *decoder, struct scratch *scratch)
{
	size_t job = decoder->claimed;

	if (job == decoder->job_count || job == decoder->taken + SLOTS) {
		pthread_cond_wait(&decoder->changed, &decoder->lock);
		return;
	}

	struct decoded_batch *slot = &decoder->slots[job % SLOTS];

	decoder->claimed++;
	pthread_mutex_unlock(&decoder->lock);
	slot->is_damaged = !decode(scratch, &decoder->jobs[job], slot);
	pthread_mutex_lock(&decoder->lock);
	decoder->is_done[job % SLOTS] = true;
	pthread_cond_broadcast(&decoder->changed);
}

static void scratch_deinit(struct scratch *scratch)
{
	ZSTD_freeDCtx(scratch->decompressor);
	buffer_deinit(&scratch->stored);
}

static void *run_worker(void *context)
{
	struct batch_decoder *decoder = context;
	SCOPED(scratch) scratch = {0};

	pthread_mutex_lock(&decoder->lock);
	while (!decoder->should_stop && decoder->claimed < decoder->job_count)
		work_or_wait(decoder, &scratch);
	pthread_mutex_unlock(&decoder->lock);
	return NULL;
}

struct batch_decoder *batch_decoder_create(const struct batch_job *jobs, size_t count)
{
	struct batch_decoder *decoder = NEW(struct batch_decoder);
	cpu_set_t cpus;
	size_t spare_cpus = sched_getaffinity(0, sizeof(cpus), &cpus) ? 1 : CPU_COUNT(&cpus) - 1;
	size_t wanted = min_u64(min_u64(spare_cpus, MAX_WORKERS), count / SLOTS);

	*decoder = (struct batch_decoder){jobs, count, .lock = PTHREAD_MUTEX_INITIALIZER,
					  .changed = PTHREAD_COND_INITIALIZER};
	while (decoder->worker_count < wanted &&
	       !pthread_create(&decoder->workers[decoder->worker_count], NULL, run_worker, decoder))
		decoder->worker_count++;
	return decoder;
}

void batch_decoder_destroy(struct batch_decoder *decoder)
{
	if (!decoder)
		return;
	pthread_mutex_lock(&decoder->lock);
	decoder->should_stop = true;
	pthread_cond_broadcast(&decoder->changed);
	pthread_mutex_unlock(&decoder->lock);
	for (size_t i = 0; i < decoder->worker_count; i++)
		pthread_join(decoder->workers[i], NULL);
	for (size_t i = 0; i < SLOTS; i++)
		decoded_batch_deinit(&decoder->slots[i]);
	scratch_deinit(&decoder->own);
	pthread_cond_destroy(&decoder->changed);
	pthread_mutex_destroy(&decoder->lock);
	free(decoder);
}

void batch_decoder_next(struct batch_decoder *decoder, struct decoded_batch *batch)
{
	size_t slot = decoder->taken % SLOTS;
	struct decoded_batch used = *batch;

	pthread_mutex_lock(&decoder->lock);
	while (!decoder->is_done[slot])
		work_or_wait(decoder, &decoder->own);
	*batch = decoder->slots[slot];
	decoder->slots[slot] = used;
	decoder->is_done[slot] = false;
	decoder->taken++;
	pthread_cond_broadcast(&decoder->changed);
	pthread_mutex_unlock(&decoder->lock);
}
