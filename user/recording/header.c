#include "recording/header.h"

#include <zlib.h>

#include "model/event.h"

#define CUT_SHORT "the recording is cut short within its header; copy it again"

u32 checksum_of(u32 before, const void *data, size_t size)
{
	return size ? crc32_z(before, data, size) : before;
}

static void put_number(struct buffer *out, enum header_field field, u64 value)
{
	buffer_varint(out, field);
	buffer_counted(out, &value, sizeof(value));
}

static void put_text(struct buffer *out, enum header_field field, const char *text)
{
	buffer_varint(out, field);
	buffer_counted(out, text, strlen(text));
}

/* The bits that features know in a field of theirs, or in the flags. */
static u32 feature_bits(u64 field)
{
	u32 bits = 0;

	for_each_feature(feature) {
		const struct event_schema *schema = feature->events;

		if (schema && field)
			bits |= field == FIELD_FLAGS		  ? schema->header_flag
				: field == schema->modes_field	  ? schema->known_modes
				: field == schema->settings_field ? UINT32_MAX
								  : 0;
	}
	return bits;
}

u32 header_write(struct buffer *out, const struct run *run, const struct catalog *catalog)
{
	auto_buffer struct buffer fields = {0};
	size_t start = out->size;

	put_number(&fields, FIELD_START_TIME, run->start_time);
	put_number(&fields, FIELD_START_MONOTONIC, run->start_monotonic);
	put_number(&fields, FIELD_FREQUENCY, run->frequency_hz);
	put_number(&fields, FIELD_FLAGS,
		   (run->is_command ? HEADER_IS_COMMAND : 0) |
			   (run->truncated ? HEADER_SOURCE_TRUNCATED : 0) |
			   (run->lacks_timeline ? HEADER_LACKS_TIMELINE : 0) |
			   (run->lacks_duration ? HEADER_LACKS_DURATION : 0) |
			   (run->is_whole_host ? HEADER_IS_WHOLE_HOST : 0) |
			   (run->has_gaps ? HEADER_HAS_GAPS : 0) | run->feature_flags);
	put_number(&fields, FIELD_UNRECORDED, run->unrecorded_ns);
	put_text(&fields, FIELD_TARGET, catalog_string(catalog, run->target));
	put_text(&fields, FIELD_SAMPLER, catalog_string(catalog, run->sampler));
	put_text(&fields, FIELD_HOST, catalog_string(catalog, run->host));
	put_text(&fields, FIELD_BOOT_ID, catalog_string(catalog, run->boot_id));
	put_text(&fields, FIELD_KERNEL, catalog_string(catalog, run->kernel));
	for (enum header_field field = FIELD_KERNEL + 1; field < MAX_HEADER_FIELDS; field++) {
		if (field == FIELD_SLOWER_THAN)
			put_number(&fields, field, run->slower_than_ns);
		else if (feature_bits(field))
			put_number(&fields, field, run->feature_fields[field]);
	}
	if (run->series)
		put_number(&fields, FIELD_SERIES, run->series);

	buffer_append(out, RECORDING_MAGIC, RECORDING_MAGIC_SIZE);
	buffer_uint(out, RECORDING_VERSION, sizeof(u32));
	buffer_uint(out, fields.size, sizeof(u32));
	buffer_append(out, fields.data, fields.size);

	u32 checksum = checksum_of(0, out->data + start, out->size - start);

	buffer_uint(out, checksum, sizeof(checksum));
	return checksum;
}

static void read_field(struct run *run, struct catalog *catalog, u64 field, struct bytes value)
{
	u32 *const texts[] = {
		[FIELD_TARGET] = &run->target, [FIELD_SAMPLER] = &run->sampler,
		[FIELD_HOST] = &run->host,     [FIELD_BOOT_ID] = &run->boot_id,
		[FIELD_KERNEL] = &run->kernel,
	};
	u64 *const numbers[] = {
		[FIELD_START_TIME] = &run->start_time,
		[FIELD_START_MONOTONIC] = &run->start_monotonic,
		[FIELD_UNRECORDED] = &run->unrecorded_ns,
		[FIELD_SLOWER_THAN] = &run->slower_than_ns,
		[FIELD_SERIES] = &run->series,
	};
	u64 number = bytes_uint_at(value, 0, sizeof(u64));

	if (field < ARRAY_SIZE(texts) && texts[field]) {
		*texts[field] = catalog_add_text(catalog, (const char *)value.data, value.size);
	} else if (field < ARRAY_SIZE(numbers) && numbers[field]) {
		*numbers[field] = number;
	} else if (field == FIELD_FREQUENCY) {
		run->frequency_hz = number;
	} else if (field == FIELD_FLAGS) {
		run->feature_flags = number & feature_bits(field);
		run->has_gaps = number & HEADER_HAS_GAPS;
		run->is_command = number & HEADER_IS_COMMAND;
		run->truncated = number & HEADER_SOURCE_TRUNCATED;
		run->lacks_timeline = number & HEADER_LACKS_TIMELINE;
		run->lacks_duration = number & HEADER_LACKS_DURATION;
		run->is_whole_host = number & HEADER_IS_WHOLE_HOST;
	} else if (field < MAX_HEADER_FIELDS) {
		run->feature_fields[field] = number & feature_bits(field);
	}
}

static bool refuse_foreign(struct bytes start, struct error *error)
{
	static const struct {
		const char *magic, *what;
	} known[] = {
		{"PERFILE2", "a perf.data file"},
		{"\177ELF", "a program; to profile it, run: sudo profbpf -- PROGRAM"},
		{"SQLite format 3", "an SQLite database"},
		{"\x1f\x8b", "compressed with gzip"},
		{"\x28\xb5\x2f\xfd", "compressed with zstd"},
		{"\3757zXZ", "compressed with xz"},
		{"PK\3\4", "a zip archive"},
	};

	if (!start.size)
		return error_set(error, "the file is empty");
	if (start.size < RECORDING_MAGIC_SIZE && !memcmp(start.data, RECORDING_MAGIC, start.size))
		return error_set(error, CUT_SHORT);
	if (memmem(start.data, min_u64(start.size, RECORDING_MAGIC_SIZE), "PBPF", 4))
		return error_set(error, "the recording was altered by a copy in text mode; copy it "
					"again as binary");
	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (bytes_start_with(start, known[i].magic, strlen(known[i].magic)))
			return error_set(error, "not a profbpf recording: it is %s", known[i].what);
	return error_set(error, "not a profbpf recording");
}

bool header_read(struct bytes start, struct catalog *catalog, struct header *header,
		 struct error *error)
{
	if (!bytes_start_with(start, RECORDING_MAGIC, RECORDING_MAGIC_SIZE))
		return refuse_foreign(start, error);

	struct bytes in = bytes_from(start, RECORDING_MAGIC_SIZE);
	u32 version = bytes_u32(&in);

	if (version > RECORDING_VERSION)
		return error_set(error,
				 "the recording has format version %u, and this profbpf reads up "
				 "to %u; upgrade profbpf",
				 version, RECORDING_VERSION);

	u32 fields_size = bytes_u32(&in);
	struct bytes fields = bytes_take(&in, fields_size);

	*header = (struct header){.checksum = bytes_u32(&in)};
	header->size = start.size - in.size;
	if (in.failed && fields_size < MAX_HEADER_SIZE)
		return error_set(error, CUT_SHORT);
	while (fields.size) {
		u64 field = bytes_varint(&fields);

		read_field(&header->run, catalog, field, bytes_counted(&fields));
	}
	if (in.failed || fields.failed || !version || header->run.start_time > MAX_EVENT_TIME ||
	    header->checksum != checksum_of(0, start.data, header->size - sizeof(u32)))
		return error_set(error, "the recording's header is damaged; copy it again");
	return true;
}
