#include "features/waits/source.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "abi/stack_end.h"
#include "base/io.h"
#include "collect/source_watch.h"
#include "features/waits/sleeper_stack.h"
#include "os/clock.h"

/* Together these keep a part of a wait within MAX_EVENT_SPAN. */
#define SWEEP_INTERVAL NS_PER_SECOND
#define SHORTEST_SWEPT (500 * NS_PER_MS)
#define SWEEP_TIME_DIVISOR 20 /* extra sweeps take at most this part of our time */
#define MAX_SWEEP_SIZE (256 * MIB)

/* Many threads' stacks are copied in portions, as the reader takes them. */
#define PORTION_SIZE (2 * MIB)
#define PORTION_INTERVAL (2 * NS_PER_MS)

#define USUAL_RATE 10000 /* records a second */
#define MIN_RATE 50
#define RECORD_COST 5000 /* ns, with its stacks */
#define COUNTING_TIME (200 * NS_PER_MS)
#define MIN_THRESHOLD (10 * NS_PER_US)
#define MAX_THRESHOLD (100 * NS_PER_MS)

struct wait_watch {
	struct programs *programs;
	volatile struct wait_control *control;
	struct buffer *records;
	u64 rate; /* of records, that it aims at */
	u64 next_sweep, rested_at;
	struct buffer sleepers; /* each one's two records, until its stack has been copied */
	size_t sleepers_done;	/* bytes of that */
	u64 counted_since, count;
};

struct wait_watch *wait_watch_create(struct programs *programs, double max_overhead,
				     struct buffer *records)
{
	struct wait_watch *watch = NEW(struct wait_watch);

	*watch =
		(struct wait_watch){programs, programs_wait_control(programs), records, USUAL_RATE};
	if (max_overhead)
		watch->rate = min_u64(
			max_u64((u64)(max_overhead * NS_PER_SECOND / 2 / RECORD_COST), MIN_RATE),
			USUAL_RATE);
	return watch;
}

void wait_watch_destroy(struct wait_watch *watch)
{
	if (watch)
		buffer_deinit(&watch->sleepers);
	free(watch);
}

/* It stands until the whole stack is there, and for good if the thread wakes first. */
static void append_kernel_part(struct wait_watch *watch, const struct sample_record *stack,
			       u64 time)
{
	struct sample_record *part = memcpy(buffer_reserve(watch->records, stack->header.size),
					    stack, stack->header.size);

	watch->records->size += stack->header.size;
	part->header.time = time;
	if (part->state & SAMPLE_HANDED_OVER) {
		part->state &= ~SAMPLE_HANDED_OVER;
		part->end = STACK_WOKE_EARLY;
	}
}

static void sweep(struct wait_watch *watch, u64 time, u64 shortest)
{
	auto_buffer struct buffer found = {0};
	u64 began = thread_cpu_time();

	watch->control->sweep_time = time;
	watch->control->shortest_swept_ns = shortest;

	auto_close int sweeper = bpf_iter_create(programs_descriptors(watch->programs)->sweeper);

	/* The kernel asks for another try after a million tasks in a row with nothing to tell. */
	while (!read_to_end(sweeper, &found, MAX_SWEEP_SIZE) && errno == EAGAIN)
		;
	for (struct bytes rest = buffer_bytes(&found); rest.size >= sizeof(struct record_header);) {
		const struct record_header *record = (const void *)rest.data;

		if (!bytes_take(&rest, record->size).size)
			break;
		if (record->kind == RECORD_WAIT_STACK)
			append_kernel_part(watch, (const struct sample_record *)record, time);
		buffer_append(record->kind == RECORD_WAIT ? watch->records : &watch->sleepers,
			      record, record->size);
	}
	watch->next_sweep = time + SWEEP_INTERVAL;
	watch->rested_at = time + (thread_cpu_time() - began) * SWEEP_TIME_DIVISOR;
}

static bool is_still_asleep(const struct wait_watch *watch, u32 key)
{
	struct wait_state state;

	return !bpf_map_lookup_elem(programs_descriptors(watch->programs)->wait_states, &key,
				    &state) &&
	       state.described_at && state.phase != PHASE_RUNNING;
}

static void copy_stacks(struct wait_watch *watch, size_t room)
{
	struct buffer *records = watch->records, *sleepers = &watch->sleepers;

	for (size_t limit = records->size + room;
	     records->size < limit &&
	     watch->sleepers_done + sizeof(struct sleeper_record) < sleepers->size;) {
		struct sleeper_record *sleeper = (void *)(sleepers->data + watch->sleepers_done);
		struct sample_record *stack = (void *)(sleeper + 1);
		size_t before = records->size;
		struct thread_sources sources;

		watch->sleepers_done += sizeof(*sleeper) + stack->header.size;
		if (!(stack->state & SAMPLE_HANDED_OVER))
			continue;
		append_sleeper_stack(
			sleeper, stack,
			find_thread_sources(watch->programs, stack->header.pid, &sources) ? &sources
											  : NULL,
			records);
		/* A thread that has run meanwhile may have written over what we read. */
		if (!is_still_asleep(watch, sleeper->key))
			records->size = before;
	}
	if (watch->sleepers_done + sizeof(struct sleeper_record) >= sleepers->size) {
		buffer_deinit(sleepers);
		watch->sleepers_done = 0;
	}
}

void wait_watch_start(struct wait_watch *watch, u64 start)
{
	int states = programs_descriptors(watch->programs)->wait_states;

	/* After a rest, they are out of date. */
	for (u32 key; !bpf_map_get_next_key(states, NULL, &key);)
		bpf_map_delete_elem(states, &key);
	watch->counted_since = start;
	watch->control->is_recording = true;
	sweep(watch, start, SHORTEST_SWEPT);
	copy_stacks(watch, PORTION_SIZE);
}

u64 wait_watch_settle(struct wait_watch *watch)
{
	u64 now = monotonic_now();

	sweep(watch, now, 0);
	return now;
}

u64 wait_watch_stop(struct wait_watch *watch)
{
	copy_stacks(watch, MAX_SWEEP_SIZE);
	if (watch->control->defers_stacks) {
		wait_watch_settle(watch);
		copy_stacks(watch, MAX_SWEEP_SIZE);
	}
	watch->control->is_recording = false;
	return wait_watch_settle(watch);
}

void wait_watch_count(struct wait_watch *watch)
{
	watch->count++;
}

void wait_watch_expect_sleepers(struct wait_watch *watch)
{
	watch->next_sweep = min_u64(watch->next_sweep, watch->rested_at);
}

/* A wait is kept in proportion to its length, so the rate falls as the threshold rises. */
static void adjust_threshold(struct wait_watch *watch, u64 now)
{
	u64 elapsed = now - watch->counted_since, threshold = watch->control->threshold_ns;

	if (elapsed < COUNTING_TIME &&
	    watch->count < 2 * watch->rate * COUNTING_TIME / NS_PER_SECOND)
		return;

	u64 rate = watch->count * NS_PER_SECOND / (elapsed ?: 1);

	if (rate > 2 * watch->rate)
		threshold = min_u64(max_u64(threshold, MIN_THRESHOLD) * rate / watch->rate,
				    MAX_THRESHOLD);
	else if (rate < watch->rate / 2)
		threshold = threshold > MIN_THRESHOLD ? threshold / 2 : 0;
	watch->control->threshold_ns = threshold;
	watch->control->defers_stacks = threshold && programs_can_defer_stacks(watch->programs);
	watch->counted_since = now;
	watch->count = 0;
}

u64 wait_watch_follow(struct wait_watch *watch, size_t backlog)
{
	u64 now = monotonic_now();

	adjust_threshold(watch, now);
	if (now >= watch->next_sweep && !watch->sleepers.size)
		sweep(watch, now, SHORTEST_SWEPT);
	if (backlog < PORTION_SIZE)
		copy_stacks(watch, PORTION_SIZE);
	return watch->sleepers.size ? now + PORTION_INTERVAL : watch->next_sweep;
}
