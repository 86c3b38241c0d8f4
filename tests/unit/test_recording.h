/* Random runs, as bytes and as text that does not depend on any catalog's IDs. */
#pragma once

#include <sys/mman.h>

#include "base/io.h"
#include "features/cpu/events.h"
#include "recording/file_index.h"
#include "recording/reader.h"
#include "recording/writer.h"
#include "unit.h"

#define START_TIME (1700000000 * NS_PER_SECOND)

struct line {
	u64 time;
	u64 facts; /* a hash of its numbers */
	u64 names; /* a hash of its stack, its labels and its task's names */
};

/* The samples, losses and exits of a stream. */
struct story {
	VEC(struct line) lines;
	u64 damaged_events, damaged_batches, unknown_events, stray_bytes;
	struct run run;
};

static inline u64 mix(u64 hash, u64 value)
{
	hash ^= value;
	return random_next(&hash);
}

static inline u64 mix_string(u64 hash, const struct catalog *catalog, u32 id)
{
	for (const char *at = catalog_string(catalog, id); *at; at++)
		hash = hash * 31 + (u8)*at;
	return mix(hash, 1);
}

static inline u64 mix_stack(u64 hash, const struct catalog *catalog, u32 stack)
{
	for (u32 at = stack; at; at = catalog_stack(catalog, at).caller) {
		const struct frame *frame = innermost_frame_of(catalog, at);

		hash = mix_string(mix_string(hash, catalog, frame->name), catalog, frame->file);
		hash = mix_string(hash, catalog, catalog_module(catalog, frame->module)->build_id);
		hash = mix(mix(mix(hash, frame->address), frame->line), frame->flags);
	}
	return hash;
}

static inline u64 hash_names(const struct catalog *catalog, struct tasks *tasks,
			     const struct event *event)
{
	u32 thread = tasks_thread_of(tasks, event);
	u64 hash = mix_string(0, catalog, tasks->threads.items[thread].name);
	struct event peer;
	size_t count;
	const struct label_pair *pairs = catalog_labels(catalog, event->labels, &count);

	hash = mix_string(hash, catalog, tasks_process_of(tasks, thread)->name);
	hash = mix_stack(mix(mix_stack(hash, catalog, event->stack), 0), catalog,
			 event->peer_stack);
	if (event->peer_tid && tasks_find_peer(tasks, event, &peer)) {
		thread = tasks_thread_of(tasks, &peer);
		hash = mix_string(mix(hash, peer.pid), catalog, tasks->threads.items[thread].name);
	}
	for (size_t i = 0; i < count; i++) /* a sum, as their order follows their IDs */
		hash += mix_string(mix_string(0, catalog, pairs[i].key), catalog, pairs[i].value);
	return hash;
}

static inline void tell(struct story *story, const struct catalog *catalog, struct tasks *tasks,
			const struct event *event)
{
	u64 facts = mix(mix(pair_key(event->peer_tid, event->kind), event->value), event->count);

	facts = mix(mix(facts, pair_key(event->flags, event->cpu)),
		    pair_key(event->pid, event->tid));
	tasks_observe(tasks, event);
	if (event->kind == EVENT_LOSS && event->flags == LOSS_DAMAGED_BATCH) {
		story->damaged_events += event->value;
		story->damaged_batches += event->count;
	} else if (event->kind == EVENT_CPU_SAMPLE) {
		vec_push(&story->lines, {event->time, facts, hash_names(catalog, tasks, event)});
	} else if (event->kind == EVENT_LOSS || event->kind == EVENT_EXIT) {
		vec_push(&story->lines, {event->time, facts, 0});
	}
}

/* Of any width, small ones as often as large. */
static inline u64 random_number(u64 *seed)
{
	return random_next(seed) >> random_below(seed, 64);
}

static inline u32 random_name(struct catalog *catalog, u64 *seed)
{
	auto_free char *name = xasprintf("n\xc3\xa4me\n%" PRIu64, random_below(seed, 40));

	return catalog_add_string(catalog, name);
}

static inline u32 random_stack(struct catalog *catalog, u64 *seed)
{
	u32 stack = 0;

	for (u64 depth = random_below(seed, 5); depth--;) {
		u64 frame_seed = random_below(seed, 30);
		struct frame frame = {.address = random_number(&frame_seed)};

		frame.name = random_name(catalog, &frame_seed);
		frame.file = random_name(catalog, &frame_seed);
		frame.module =
			catalog_add_module(catalog, (struct module){frame.file, 0, frame.name});
		frame.line = random_number(&frame_seed);
		frame.flags = random_below(&frame_seed, 4);
		stack = catalog_add_stack(catalog, stack, catalog_add_frame(catalog, frame));
	}
	return stack;
}

static inline struct event random_event(struct catalog *catalog, u64 *seed, u64 time)
{
	static const u32 pids[] = {1, 4000, UINT32_MAX - 8};
	static const u16 rare_kinds[] = {EVENT_PROCESS, EVENT_THREAD, EVENT_EXIT, EVENT_LOSS,
					 EVENT_NOTE};
	struct event event = {.time = time, .kind = EVENT_CPU_SAMPLE};
	struct label_pair labels[3];
	size_t label_count = random_below(seed, ARRAY_SIZE(labels));

	event.pid = pids[random_below(seed, ARRAY_SIZE(pids))];
	event.tid = event.pid + random_below(seed, 3);
	event.cpu = random_below(seed, 300);
	event.value = random_number(seed);
	if (!random_below(seed, 8)) {
		event.kind = rare_kinds[random_below(seed, ARRAY_SIZE(rare_kinds))];
		event.text = random_name(catalog, seed);
		return event;
	}
	for (size_t i = 0; i < label_count; i++) {
		labels[i].key = random_name(catalog, seed);
		labels[i].value = random_name(catalog, seed);
	}
	event.labels = catalog_add_labels(catalog, labels, label_count);
	event.stack = random_stack(catalog, seed);
	event.flags = random_below(seed, 1024);
	event.count = random_below(seed, 4) ? 0 : random_number(seed);
	if (!random_below(seed, 4)) {
		event.peer_tid =
			random_below(seed, 8) ? pids[random_below(seed, ARRAY_SIZE(pids))] : 0;
		event.peer_stack = random_stack(catalog, seed);
	}
	return event;
}

/* Events come up to `gap` ns apart, and never at one time. */
static inline struct story write_random(struct buffer *out, u64 seed, size_t count, u64 gap)
{
	auto_close int fd = memfd_create("recording", 0);
	auto_free char *path = xasprintf("/proc/self/fd/%d", fd);
	struct output_file *file = output_file_create(path, NULL);
	struct story story = {.run = {.start_time = START_TIME + seed, .frequency_hz = 499}};
	struct tasks tasks = {0};
	struct catalog catalog;

	catalog_init(&catalog);

	struct sink *writer = recording_writer_create(file, &catalog, &story.run, &tasks);

	story.run.end_time = story.run.start_time;
	while (count--) {
		story.run.end_time += 1 + random_below(&seed, gap);

		struct event event = random_event(&catalog, &seed, story.run.end_time);

		tell(&story, &catalog, &tasks, &event);
		assert_true(writer->take(writer, &event, NULL));
		assert_true(writer->tick(writer, event.time, NULL));
	}
	assert_true(writer->finish(writer, NULL));
	writer->destroy(writer);
	output_file_destroy(file);
	assert_true(read_to_end(fd, out, SIZE_MAX));
	tasks_deinit(&tasks);
	catalog_deinit(&catalog);
	return story;
}

static inline int file_holding(struct bytes bytes)
{
	int fd = memfd_create("recording", 0);

	assert_true(write_all(fd, bytes.data, bytes.size));
	return fd;
}

struct reading {
	const struct bytes *files;
	size_t file_count;
	u64 from, to; /* 0 for no limit */
	struct error error;
};

/* False if a file is refused. */
static inline bool read_story(struct reading *reading, struct story *story)
{
	struct tasks tasks = {0};
	struct catalog catalog;
	bool is_open = true;

	*story = (struct story){0};
	catalog_init(&catalog);

	struct reader *reader = reader_create(&catalog);

	for (size_t i = 0; i < reading->file_count && is_open; i++)
		is_open = reader_add(reader, file_holding(reading->files[i]), "run.pbpf",
				     &reading->error);
	if (is_open) {
		story->run = reader_file_run(reader, 0);
		reader_next(reader); /* a seek must also work in the middle of reading */
		reader_seek(reader, reading->from, reading->to ?: UINT64_MAX);
		for (const struct event *event; (event = reader_next(reader));)
			tell(story, &catalog, &tasks, event);

		struct reader_progress progress = reader_progress(reader);

		assert_int_equal(progress.bytes_done, progress.bytes_total);
		story->unknown_events = progress.unknown_events;
		story->stray_bytes = progress.stray_bytes;
	}
	reader_destroy(reader);
	tasks_deinit(&tasks);
	catalog_deinit(&catalog);
	return is_open;
}

static inline struct story story_of(struct bytes file)
{
	struct story story;

	assert_true(read_story(&(struct reading){&file, 1}, &story));
	return story;
}
