#include "collect/batches.h"

#include "os/thread.h"

#include "abi/probes.h"

void batches_deinit(struct batches *batches)
{
	buffer_deinit(&batches->filling.records);
	buffer_deinit(&batches->ready.records);
}

size_t batches_backlog(const struct batches *batches)
{
	return __atomic_load_n(&batches->waiting_size, __ATOMIC_RELAXED) +
	       batches->filling.records.size;
}

void batches_add_types(struct batches *batches, const struct record_type *types)
{
	for (; types && types->rank; types++)
		batches->types[types->kind] = *types;
}

void batches_add(struct batches *batches, const struct record_header *record)
{
	struct batch *batch = &batches->filling;
	const struct record_type *type = &batches->types[record->kind];
	size_t backlog = batches_backlog(batches), rank = type->rank;
	size_t limit = __atomic_load_n(&batches->max_backlog, __ATOMIC_RELAXED);

	batches->counts[record->kind]++;
	if (rank == DROP_SHARED_STACK && ((const struct sample_record *)record)->id & UNIQUE_STACK)
		rank = DROP_EVENT;
	if (rank && backlog > rank * limit) {
		batch->has_dropped = true;
		batches->must_resend |= rank > DROP_STACK_COPY;
		batch->lost[LOSS_FELL_BEHIND] += type->is_event;
		batches->dropped_probes += record->kind == RECORD_PROBE;
		return;
	}
	buffer_append(&batch->records, record, record->size);

	void *copy = batch->records.data + batch->records.size - record->size;
	struct sample_record *sample = copy;

	if (type->has_stack && backlog > limit && sample->state & SAMPLE_HANDED_OVER)
		sample->end = STACK_FELL_BEHIND;
	if (record->kind == RECORD_PROBE)
		((struct probe_record *)copy)->drops += batches->dropped_probes;
}

static void empty_batch(struct batch *batch)
{
	struct buffer records = batch->records;

	if (records.capacity > 2 * EAGER_BATCH_SIZE)
		buffer_deinit(&records);
	records.size = 0;
	*batch = (struct batch){.records = records};
}

void batches_deliver(struct batches *batches)
{
	struct batch *batch = &batches->filling, *ready = &batches->ready;

	pthread_mutex_lock(&batches->lock);
	if (ready->records.size) {
		buffer_append(&ready->records, batch->records.data, batch->records.size);
	} else {
		struct buffer spare = ready->records;

		ready->records = batch->records;
		batch->records = spare;
	}
	for (size_t i = 0; i < LOSS_CAUSE_LIMIT; i++)
		ready->lost[i] += batch->lost[i];
	ready->complete_until = batch->complete_until;
	ready->probe_drops = batch->probe_drops;
	ready->has_dropped |= batch->has_dropped;
	ready->is_last = batch->is_last;
	__atomic_store_n(&batches->waiting_size, ready->records.size, __ATOMIC_RELAXED);
	batches->is_ready = true;
	pthread_mutex_unlock(&batches->lock);
	pthread_cond_signal(&batches->became_ready);
	empty_batch(batch);
}

bool batches_await(struct batches *batches, u64 ns)
{
	struct timespec until;

	clock_gettime(CLOCK_MONOTONIC, &until);
	ns += timespec_ns(until);
	until = (struct timespec){ns / NS_PER_SECOND, ns % NS_PER_SECOND};

	hold_lock(&batches->lock);

	while (!batches->is_ready && !pthread_cond_clockwait(&batches->became_ready, &batches->lock,
							     CLOCK_MONOTONIC, &until))
		;
	return batches->is_ready;
}

void batches_take(struct batches *batches, struct batch *batch)
{
	empty_batch(batch);

	struct batch emptied = *batch;

	pthread_mutex_lock(&batches->lock);
	while (!batches->is_ready)
		pthread_cond_wait(&batches->became_ready, &batches->lock);
	*batch = batches->ready;
	batches->ready = emptied;
	__atomic_store_n(&batches->waiting_size, 0, __ATOMIC_RELAXED);
	batches->is_ready = false;
	pthread_mutex_unlock(&batches->lock);
}
