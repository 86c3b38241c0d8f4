/*
 * An input that starts as a recording does is read as it is. No mutation of that gets past the
 * checksums, so any other is a list of unpacked batches, which are packed and sealed here: each is
 * a byte of choices, a varint count of events, and counted bytes.
 */
#include <zstd.h>

#include "features/calls/events.h"
#include "features/coroutines/events.h"
#include "features/heap/events.h"
#include "features/zones/events.h"
#include "fuzz_inputs.h"
#include "recording/header.h"

#define START_TIME (1700000000 * NS_PER_SECOND)
#define LAST_TIME (1000 * NS_PER_SECOND)

enum choice { NEW_SEGMENT = 1, AFTER_GAP = 2, IS_LAST = 4, STARTS_LATE = 8 };

static void seal(struct bytes in, struct buffer *file)
{
	struct batch_header batch = {.magic = BATCH_MAGIC, .last_time = LAST_TIME};
	struct catalog catalog;

	catalog_init(&catalog);

	struct run run = {.start_time = START_TIME};

	run_set_modes(&run, &calls_feature, 1);
	run_set_modes(&run, &zones_feature, 1);
	run_set_modes(&run, &coroutines_feature, 1);
	run_set_modes(&run, &heap_feature, ALLOC_EXACT);
	run.feature_fields[calls_events.settings_field] = ALL_COUNTERS;

	u32 checksum = header_write(file, &run, &catalog);

	for (; in.size; batch.sequence++) {
		u8 choices = bytes_u8(&in);

		batch.events_before += batch.event_count;
		batch.event_count = bytes_varint(&in);

		struct bytes unpacked = bytes_counted(&in);
		size_t room = ZSTD_compressBound(unpacked.size);
		auto_free u8 *stored = xmalloc(room);

		batch.segment += !!(choices & NEW_SEGMENT);
		batch.sequence += !!(choices & AFTER_GAP);
		batch.flags = choices & IS_LAST ? BATCH_IS_LAST : 0;
		batch.first_time = choices & STARTS_LATE ? 100 : 0;
		batch.stored_size = ZSTD_compress(stored, room, unpacked.data, unpacked.size, 1);
		batch.stored_checksum = checksum_of(0, stored, batch.stored_size);
		batch.checksum =
			checksum_of(checksum, &batch, offsetof(struct batch_header, checksum));
		buffer_append(file, &batch, sizeof(batch));
		buffer_append(file, stored, batch.stored_size);
	}
	catalog_deinit(&catalog);
}

/* Two copies, so that there is something to merge. Under a cap, stacks are read in another way. */
static void read_twice(struct bytes file, bool narrows, bool has_cap)
{
	auto_close int first = file_holding(file.data, file.size);
	auto_close int second = file_holding(file.data, file.size);
	auto_free char *first_path = xasprintf("/proc/self/fd/%d", first);
	auto_free char *second_path = xasprintf("/proc/self/fd/%d", second);
	struct selection selection = {.from = {narrows ? MOMENT_FROM_START : MOMENT_NONE, 50},
				      .max_memory = has_cap ? UINT64_MAX : 0};
	struct replay_request request = {(const char *[]){first_path, second_path}, 2, &selection};
	struct stream stream;
	struct error error;

	if (narrows) {
		selection_require(&selection, "@thread", "*", true);
		vec_push(&selection.functions, "*n*");
	}
	stream_init(&stream);
	if (replay(&request, &stream, &error))
		print_everything(&stream.results);
	stream_deinit(&stream);
	selection_deinit(&selection);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	auto_buffer struct buffer sealed = {0};
	struct bytes input = bytes_of(data, size);

	if (!bytes_start_with(input, RECORDING_MAGIC, RECORDING_MAGIC_SIZE)) {
		seal(input, &sealed);
		input = buffer_bytes(&sealed);
	}
	read_twice(input, size % 2, size / 2 % 2);
	return 0;
}
