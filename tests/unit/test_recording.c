#include "test_recording.h"

#include <zstd.h>

#include "recording/event_codec.h"

static void assert_lines(const struct story *story, const struct line *expected, size_t count)
{
	assert_int_equal(story->lines.count, count);
	if (count)
		assert_memory_equal(story->lines.items, expected, count * sizeof(*expected));
}

static struct file_index index_of(struct bytes file)
{
	struct file_index index;
	struct catalog catalog;

	catalog_init(&catalog);
	assert_true(file_index_init(&index, file_holding(file), &catalog, NULL));
	catalog_deinit(&catalog);
	return index;
}

static void events_come_back(void **state)
{
	/* From batches that end because they are full, to segments of a few events. */
	static const u64 gaps[] = {10, NS_PER_MS, 100 * NS_PER_MS, 30 * NS_PER_SECOND};

	for (u64 seed = 0; seed < 2 * ARRAY_SIZE(gaps); seed++) {
		auto_buffer struct buffer file = {0};
		struct story written =
			write_random(&file, seed, seed < 2 ? 10000 : 1000, gaps[seed / 2]);
		struct story read = story_of(buffer_bytes(&file));

		assert_lines(&read, written.lines.items, written.lines.count);
		assert_int_equal(read.run.start_time, written.run.start_time);
		assert_int_equal(read.run.end_time, written.run.end_time);
		assert_false(read.run.truncated || read.damaged_batches || read.stray_bytes);
		vec_deinit(&written.lines);
		vec_deinit(&read.lines);
	}
}

static void no_batch_waits_a_second(void **state)
{
	auto_buffer struct buffer file = {0};
	struct story written = write_random(&file, 1, 2000, 100 * NS_PER_MS);
	struct file_index index = index_of(buffer_bytes(&file));
	u64 flushed = written.run.start_time;

	vec_for_each(batch, &index.batches) {
		assert_in_range(batch->last_time - flushed, 0, 900 * NS_PER_MS);
		flushed = batch->last_time;
	}
	assert_int_equal(flushed, written.run.end_time);
	file_index_deinit(&index);
	vec_deinit(&written.lines);
}

static void every_cut_keeps_the_whole_batches(void **state)
{
	auto_buffer struct buffer file = {0};
	struct story written = write_random(&file, 2, 24, 400 * NS_PER_MS), read;
	struct file_index index = index_of(buffer_bytes(&file));

	assert_true(index.batches.count > 3);
	for (size_t size = 1; size < file.size; size++) {
		struct reading reading = {&(struct bytes){file.data, size}, 1};
		u64 kept_until = written.run.start_time;

		assert_int_equal(read_story(&reading, &read), size >= index.header.size);
		if (size < index.header.size) {
			assert_non_null(
				strstr(reading.error.message, "run.pbpf: the recording is cut"));
			continue;
		}
		vec_for_each(batch, &index.batches)
			if (batch->offset + batch->stored_size <= size)
				kept_until = batch->last_time;
		assert_lines(&read, written.lines.items,
			     vec_count_at_most(&written.lines, kept_until));
		assert_true(read.run.truncated);
		assert_int_equal(read.run.end_time, kept_until);
		assert_int_equal(read.damaged_batches, 0);
		vec_deinit(&read.lines);
	}
	file_index_deinit(&index);
	vec_deinit(&written.lines);
}

/* Returns how many of the events that are left have lost a name. */
static size_t assert_only_lost(const struct story *read, const struct story *written,
			       const struct batch_entry *lost, u64 segment_end)
{
	size_t at = 0, unnamed = 0;

	vec_for_each(line, &written->lines) {
		if (lost->event_count && line->time >= lost->first_time &&
		    line->time <= lost->last_time)
			continue;
		assert_true(at < read->lines.count);
		assert_int_equal(read->lines.items[at].time, line->time);
		assert_int_equal(read->lines.items[at].facts, line->facts);
		if (line->time < lost->first_time || line->time > segment_end)
			assert_int_equal(read->lines.items[at].names, line->names);
		unnamed += read->lines.items[at++].names != line->names;
	}
	assert_int_equal(at, read->lines.count);
	return unnamed;
}

static void a_flipped_bit_costs_one_batch(void **state)
{
	auto_buffer struct buffer file = {0};
	struct story written = write_random(&file, 3, 400, 700 * NS_PER_MS);
	struct file_index index = index_of(buffer_bytes(&file));
	u64 seed = 3, unnamed = 0;

	assert_true(vec_last(&index.batches)->segment >= 2);
	for (int round = 0; round < 150; round++) {
		const struct batch_entry *hit =
			&index.batches.items[random_below(&seed, index.batches.count - 1)];
		u64 at = round % 2 ? hit->offset + random_below(&seed, hit->stored_size)
				   : hit->offset - 1 -
					     random_below(&seed, sizeof(struct batch_header));
		u8 bit = 1 << random_below(&seed, 8);
		u64 segment_end = 0;

		vec_for_each(batch, &index.batches)
			if (batch->segment == hit->segment)
				segment_end = batch->last_time;
		file.data[at] ^= bit;

		struct story read = story_of(buffer_bytes(&file));

		file.data[at] ^= bit;
		assert_int_equal(read.damaged_batches, 1);
		assert_int_equal(read.damaged_events, hit->event_count);
		assert_false(read.run.truncated);
		unnamed += assert_only_lost(&read, &written, hit, segment_end);
		vec_deinit(&read.lines);
	}
	assert_true(unnamed > 0);
	file_index_deinit(&index);
	vec_deinit(&written.lines);
}

static void a_flipped_bit_in_the_header_is_refused(void **state)
{
	auto_buffer struct buffer file = {0};
	struct story written = write_random(&file, 4, 5, 10), read;
	struct file_index index = index_of(buffer_bytes(&file));

	for (size_t bit = 0; bit < 8 * index.header.size; bit++) {
		file.data[bit / 8] ^= 1 << bit % 8;
		assert_false(read_story(&(struct reading){&(struct bytes){file.data, file.size}, 1},
					&read));
		file.data[bit / 8] ^= 1 << bit % 8;
	}
	file_index_deinit(&index);
	vec_deinit(&written.lines);
}

static void repeated_and_missing_parts_are_told(void **state)
{
	auto_buffer struct buffer file = {0}, edited = {0};
	struct story written = write_random(&file, 5, 100, 300 * NS_PER_MS);
	struct file_index index = index_of(buffer_bytes(&file));
	const struct batch_entry *batches = index.batches.items;
	size_t second = batches[1].offset - sizeof(struct batch_header);
	size_t fifth = batches[4].offset - sizeof(struct batch_header);

	buffer_append(&edited, file.data, fifth);
	buffer_append(&edited, file.data + second, file.size - second);

	struct story read = story_of(buffer_bytes(&edited));

	assert_lines(&read, written.lines.items, written.lines.count);
	assert_int_equal(read.stray_bytes, fifth - second);
	vec_deinit(&read.lines);

	edited.size = second;
	buffer_append(&edited, file.data + fifth, file.size - fifth);
	read = story_of(buffer_bytes(&edited));
	assert_int_equal(read.damaged_batches, 3);
	assert_int_equal(read.damaged_events,
			 batches[1].event_count + batches[2].event_count + batches[3].event_count);
	vec_deinit(&read.lines);
	file_index_deinit(&index);
	vec_deinit(&written.lines);
}

static void seeking_equals_filtering(void **state)
{
	auto_buffer struct buffer file = {0};
	struct story written = write_random(&file, 6, 1500, 400 * NS_PER_MS), read;
	u64 seed = 6;

	for (int round = 0; round < 60; round++) {
		size_t first = random_below(&seed, written.lines.count);
		size_t last = first + random_below(&seed, written.lines.count - first);
		/* On an event's very time, or just after it. */
		struct reading reading = {&(struct bytes){file.data, file.size}, 1,
					  written.lines.items[first].time + round % 2,
					  written.lines.items[last].time + round % 2};

		assert_true(read_story(&reading, &read));
		assert_lines(&read, written.lines.items + first + round % 2, last - first);
		vec_deinit(&read.lines);
	}
	vec_deinit(&written.lines);
}

static void merging_keeps_order_and_names(void **state)
{
	enum { FILES = 7 };
	struct buffer files[FILES] = {0};
	struct bytes contents[FILES];
	struct story all = {0}, read;

	for (size_t i = 0; i < FILES; i++) {
		struct story written =
			write_random(&files[i], 10 + i, 1500, (i * i + 1) * 5 * NS_PER_MS);

		contents[i] = buffer_bytes(&files[i]);
		vec_for_each(line, &written.lines)
			vec_push(&all.lines, *line);
		vec_deinit(&written.lines);
	}
	vec_sort(&all.lines, compare_leading_u64);
	assert_true(read_story(&(struct reading){contents, FILES}, &read));
	assert_lines(&read, all.lines.items, all.lines.count);
	for (size_t i = 0; i < FILES; i++)
		buffer_deinit(&files[i]);
	vec_deinit(&all.lines);
	vec_deinit(&read.lines);
}

/* A recording of one batch, with these sections, and with checksums that hold. */
static struct story story_of_batch(const struct buffer *unpacked, u32 event_count)
{
	auto_buffer struct buffer file = {0};
	struct batch_header batch = {BATCH_MAGIC, .flags = BATCH_IS_LAST, .last_time = 100,
				     .event_count = event_count};
	struct catalog catalog;
	u8 stored[1024];

	catalog_init(&catalog);

	u32 checksum = header_write(&file, &(struct run){.start_time = START_TIME}, &catalog);

	catalog_deinit(&catalog);
	batch.stored_size =
		ZSTD_compress(stored, sizeof(stored), unpacked->data, unpacked->size, 1);
	batch.stored_checksum = checksum_of(0, stored, batch.stored_size);
	batch.checksum = checksum_of(checksum, &batch, offsetof(struct batch_header, checksum));
	buffer_append(&file, &batch, sizeof(batch));
	buffer_append(&file, stored, batch.stored_size);
	return story_of(buffer_bytes(&file));
}

static void later_kinds_and_sections_are_skipped(void **state)
{
	static const u8 from_the_future[] = {0xc0, 0x08, 2, 99, 3, 'a', 'b', 'c'};
	auto_buffer struct buffer events = {0}, unpacked = {0};
	struct event late = {.time = 9, .kind = EVENT_CPU_SAMPLE};
	struct event early = {.time = 5, .kind = EVENT_CPU_SAMPLE};

	buffer_append(&events, from_the_future, sizeof(from_the_future));
	encode_event(&events, &late, &(struct event){.time = 1, .kind = 99});
	encode_event(&events, &early, &late);
	buffer_varint(&unpacked, 77);
	buffer_counted(&unpacked, "checkpoint", 10);
	buffer_varint(&unpacked, SECTION_EVENTS);
	buffer_counted(&unpacked, events.data, events.size);

	struct story read = story_of_batch(&unpacked, 3);

	assert_int_equal(read.unknown_events, 1);
	assert_int_equal(read.lines.count, 2);
	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a failed assertion does not return
	assert_int_equal(read.lines.items[0].time, START_TIME + 5);
	assert_int_equal(read.lines.items[1].time, START_TIME + 9);
	vec_deinit(&read.lines);

	for (u32 wrong_count = 2; wrong_count <= 4; wrong_count += 2) {
		read = story_of_batch(&unpacked, wrong_count);
		assert_int_equal(read.damaged_batches, 1);
		assert_int_equal(read.lines.count, 0);
	}
}

/* Of three events: one of a later version, and two samples that are out of order. */
static struct story story_of_peers(const char *peers, size_t size)
{
	auto_buffer struct buffer events = {0}, unpacked = {0};
	const struct event all[] = {{0},
				    {.time = 1, .kind = 99},
				    {.time = 9, .kind = EVENT_CPU_SAMPLE},
				    {.time = 5, .kind = EVENT_CPU_SAMPLE}};

	for (size_t i = 1; i < ARRAY_SIZE(all); i++)
		encode_event(&events, &all[i], &all[i - 1]);
	buffer_varint(&unpacked, SECTION_EVENTS);
	buffer_counted(&unpacked, events.data, events.size);
	buffer_varint(&unpacked, SECTION_PEERS);
	buffer_counted(&unpacked, peers, size);
	return story_of_batch(&unpacked, 3);
}

static void peers_stay_with_their_events(void **state)
{
	struct story without = story_of_peers("", 0), with = story_of_peers("\0\7\0\1\10\0", 6);

	assert_int_equal(with.lines.count, 2);
	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a failed assertion does not return
	assert_int_equal(with.lines.items[0].facts, without.lines.items[0].facts);
	assert_int_not_equal(with.lines.items[1].facts, without.lines.items[1].facts);
	vec_deinit(&with.lines);
	vec_deinit(&without.lines);

	assert_int_equal(story_of_peers("\3\7\0", 3).damaged_batches, 1);
	assert_int_equal(story_of_peers("\1\7", 2).damaged_batches, 1);
	assert_int_equal(story_of_peers("\1\7\0\0\7\0", 6).damaged_batches, 1);
}

static void other_files_are_refused_by_name(void **state)
{
	static const char *const cases[][2] = {
		{"PERFILE2 and so on", "it is a perf.data file"},
		{"\177ELF and so on", "it is a program"},
		{RECORDING_MAGIC "\2\1\1\1 and so on", "upgrade profbpf"},
		{"\x89PBPF\n\x1a and so on", "text mode"},
		{"", "empty"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct bytes file = bytes_of(cases[i][0], strlen(cases[i][0]));
		struct reading reading = {&file, 1};
		struct story read;

		assert_false(read_story(&reading, &read));
		assert_non_null(strstr(reading.error.message, "run.pbpf: "));
		assert_non_null(strstr(reading.error.message, cases[i][1]));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(events_come_back),
		cmocka_unit_test(no_batch_waits_a_second),
		cmocka_unit_test(every_cut_keeps_the_whole_batches),
		cmocka_unit_test(a_flipped_bit_costs_one_batch),
		cmocka_unit_test(a_flipped_bit_in_the_header_is_refused),
		cmocka_unit_test(repeated_and_missing_parts_are_told),
		cmocka_unit_test(seeking_equals_filtering),
		cmocka_unit_test(merging_keeps_order_and_names),
		cmocka_unit_test(later_kinds_and_sections_are_skipped),
		cmocka_unit_test(peers_stay_with_their_events),
		cmocka_unit_test(other_files_are_refused_by_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
