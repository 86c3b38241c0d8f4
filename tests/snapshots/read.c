/*
 * read [SNAPSHOT...]: samples each thread of each snapshot, and prints a line of JSON for each
 * snapshot. Without arguments it takes a path from each line of its input. As in a run, what has
 * been read of a file serves all later processes.
 *
 * The samples take the product's own way, from its BPF programs through its live pipeline to a
 * sink, so nothing here knows of any runtime.
 */
#include <err.h>
#include <sys/stat.h>

#include "collect/layout_tracker.h"
#include "features/cpu/events.h"
#include "mock_kernel.h"
#include "output/json/fields.h"
#include "pipeline/live.h"

/* No real process has an ID from here on, so nothing in /proc can be taken for ours. */
#define FIRST_ID (1 << 22)
/* Ahead of the real clock, so that nothing seems late however slow the host is. */
#define FIRST_TIME (1ULL << 62)
/* A run waits two seconds for files to be looked into, and a busy host can need more. */
#define SETTLINGS 60

/* In this order, the first has the tables loaded that the second needs. */
static const struct {
	const char *name;
	bool unwinds_in_bpf;
} ways[] = {{"user", false}, {"bpf", true}, {"bpf_cached", true}};

struct reader {
	struct sink sink;
	struct stream stream;
	struct selection everything;
	struct live *live;
	struct layout_tracker *layouts;
	struct file_registry files;
	struct buffer watch_notes;
	struct json json;
	u32 next_id;

	/* What the pipeline has delivered. */
	struct event sample;
	VEC(u32) notes;
};

static bool take_event(struct sink *sink, const struct event *event, struct error *error)
{
	struct reader *reader = container_of(sink, struct reader, sink);

	if (event->kind == EVENT_CPU_SAMPLE)
		reader->sample = *event;
	else if (event->kind == EVENT_NOTE)
		vec_push(&reader->notes, event->text);
	return true;
}

static void forget_events(struct sink *sink)
{
	vec_deinit(&container_of(sink, struct reader, sink)->notes);
}

static void announce_mapping(struct reader *reader, u32 pid, struct code_mapping mapping)
{
	struct stat status;

	/* On overlayfs and btrfs, only the living process could show that these two are one. */
	if (mapping.inode && !stat(mapping.path, &status))
		mapping.device = status.st_dev;

	struct mapping_record record = {
		{++kernel.now, .pid = pid, .tid = pid},
		mapping.start,
		mapping.end,
		mapping.offset,
		file_registry_find(&reader->files, pid, &mapping, kernel.snapshot->taken_at)};

	append_record(&kernel.ring, &record.header, RECORD_MAPPING, sizeof(record));
}

/* Tells of the process what the collector tells of one that it attaches to. */
static void announce_process(struct reader *reader, u32 pid)
{
	struct code_mapping mapping;
	record_list records = {0};

	for (u32 i = 0; i < kernel.snapshot->threads.count; i++) {
		struct name_record name = {{++kernel.now, .pid = pid, .tid = pid + i}, "snapshot"};

		append_record(&kernel.ring, &name.header, RECORD_NAME, sizeof(name));
	}
	vec_for_each(line, &kernel.snapshot->maps)
		if (parse_maps_line(*line, &mapping) && !mapping.is_data)
			announce_mapping(reader, pid, mapping);
	list_task_records(&kernel.ring, 0, &records);
	layout_tracker_follow(reader->layouts, &records);
	vec_deinit(&records);
	for (int i = 0; i < SETTLINGS; i++)
		layout_tracker_settle(reader->layouts);
	buffer_append(&kernel.ring, reader->watch_notes.data, reader->watch_notes.size);
	reader->watch_notes.size = 0;
	live_step(reader->live);
}

static void print_stack(struct json *json, const struct catalog *catalog, u32 stack)
{
	u32 frames[MAX_STACK_DEPTH];
	size_t count = catalog_stack_frames(catalog, stack, frames);

	json_begin_array(json, NULL);
	for (size_t i = 0; i < count; i++) {
		const struct frame *frame = catalog_frame(catalog, frames[i]);

		json_begin_object(json, NULL);
		json_string_member(json, "name", frame_name(catalog, frame));
		json_string_member(json, "module", frame_module_name(catalog, frame));
		json_string_member(json, "file", catalog_string_or_null(catalog, frame->file));
		json_known_member(json, "line", frame->line, frame->line);
		json_bool_member(json, "inlined", frame->flags & FRAME_INLINED);
		json_end_object(json);
	}
	json_end_array(json);
}

static bool tell_the_same(const struct event *a, const struct event *b)
{
	return a->stack == b->stack && a->labels == b->labels &&
	       !((a->flags ^ b->flags) & SAMPLE_END_MASK);
}

/* A sample that tells the same as the one before it says only how it was taken. */
static void print_samples(struct reader *reader, u32 pid, u32 index)
{
	const struct catalog *catalog = &reader->stream.results.catalog;
	const struct event *sample = &reader->sample;
	struct json *json = &reader->json;

	json_begin_array(json, NULL);
	for (size_t way = 0; way < ARRAY_SIZE(ways); way++) {
		struct event before = *sample;

		sample_thread(&kernel.snapshot->threads.items[index], pid, pid + index,
			      ways[way].unwinds_in_bpf);
		live_step(reader->live);
		if (sample->time == before.time)
			errx(1, "the sample taken by way of %s was lost", ways[way].name);
		json_begin_object(json, NULL);
		json_string_member(json, "way", ways[way].name);
		json_bool_member(json, "handed_over", !(sample->flags & SAMPLE_UNWOUND_IN_BPF));
		if (!way || !tell_the_same(sample, &before)) {
			json_string_member(json, "end",
					   stack_end_name(sample->flags & SAMPLE_END_MASK)->key);
			json_field(json, catalog,
				   (struct field){"labels", FIELD_LABELS, {sample->labels}});
			json_string(json, "stack");
			print_stack(json, catalog, sample->stack);
		}
		json_end_object(json);
	}
	json_end_array(json);
}

static void read_snapshot(struct reader *reader, const char *path)
{
	struct json *json = &reader->json;
	u32 pid = reader->next_id;
	struct snapshot snapshot;
	struct error error;

	if (!snapshot_load(&snapshot, path, &error))
		errx(1, "%s", error.message);
	kernel.snapshot = &snapshot;
	reader->next_id += snapshot.threads.count;
	announce_process(reader, pid);

	json_begin_object(json, NULL);
	json_begin_array(json, "threads");
	for (u32 i = 0; i < snapshot.threads.count; i++)
		print_samples(reader, pid, i);
	json_end_array(json);
	json_begin_array(json, "notes");
	vec_for_each(note, &reader->notes)
		json_string(json, catalog_string(&reader->stream.results.catalog, *note));
	json_end_array(json);
	json_end_object(json);
	json_end_line(json);
	fflush(stdout);

	reader->notes.count = 0;
	kernel.snapshot = NULL;
	snapshot_deinit(&snapshot);
}

static void reader_init(struct reader *reader)
{
	struct error error;

	*reader = (struct reader){{take_event, .destroy = forget_events}, .next_id = FIRST_ID};
	stream_init(&reader->stream);
	stream_add_sink(&reader->stream, &reader->sink);
	reader->stream.results.run.start_time = NS_PER_SECOND;
	reader->stream.results.run.start_monotonic = kernel.now = FIRST_TIME;
	reader->live = live_create(NULL, &reader->stream, &reader->everything);
	reader->layouts = layout_tracker_create(NULL, UINT64_MAX, &reader->watch_notes, &error);
	if (!reader->layouts)
		errx(1, "%s", error.message);
	json_init(&reader->json, stdout, false);
}

static void reader_deinit(struct reader *reader)
{
	json_deinit(&reader->json);
	layout_tracker_destroy(reader->layouts);
	live_destroy(reader->live);
	stream_deinit(&reader->stream);
	file_registry_deinit(&reader->files);
	buffer_deinit(&reader->watch_notes);
}

int main(int argc, char **argv)
{
	auto_free char *line = NULL;
	size_t capacity = 0;
	struct reader reader;

	reader_init(&reader);
	for (int i = 1; i < argc; i++)
		read_snapshot(&reader, argv[i]);
	while (argc == 1 && getline(&line, &capacity, stdin) > 0) {
		line[strcspn(line, "\n")] = '\0';
		read_snapshot(&reader, line);
	}
	reader_deinit(&reader);
	return 0;
}
