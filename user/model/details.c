#include "model/details.h"

#include "base/text.h"
#include "model/catalog.h"

#define SIZE_ROOM 4

const char *detail_text(const struct details *details, enum detail detail, struct buffer *storage)
{
	if (!has_detail(details, detail))
		return NULL;
	storage->size = 0;
	if (is_text_detail(detail)) {
		struct bytes text = details->texts[detail - DETAIL_TEXT];

		text_append_valid(storage, (const char *)text.data, text.size, MAX_STRING_SIZE);
	} else {
		buffer_format(storage, "0x%" PRIx64, (u64)details->numbers[detail]);
	}
	return buffer_string(storage);
}

/* Each begins with its number times two, plus one if it is a text. */
const u8 *encode_details(const struct details *details, struct buffer *storage)
{
	if (!details->present)
		return NULL;
	storage->size = 0;
	buffer_uint(storage, 0, SIZE_ROOM);
	for (u64 left = details->present; left; left &= left - 1) {
		enum detail detail = __builtin_ctzll(left);

		buffer_varint(storage, detail << 1 | is_text_detail(detail));
		if (is_text_detail(detail))
			buffer_counted(storage, details->texts[detail - DETAIL_TEXT].data,
				       details->texts[detail - DETAIL_TEXT].size);
		else
			buffer_zigzag(storage, details->numbers[detail]);
	}

	/* A varint may be longer than it needs to be. */
	size_t size = storage->size - SIZE_ROOM;

	for (size_t i = 0; i < SIZE_ROOM; i++)
		storage->data[i] = (size >> 7 * i & 0x7f) | (i + 1 < SIZE_ROOM ? 0x80 : 0);
	return storage->data;
}

void decode_details(const struct event *event, struct details *details)
{
	details->present = 0;
	for (struct bytes in = event_payload(event); in.size;) {
		u64 tag = bytes_varint(&in), detail = tag >> 1;
		struct bytes text = tag & 1 ? bytes_counted(&in) : (struct bytes){0};
		i64 number = tag & 1 ? 0 : bytes_zigzag(&in);

		if (in.failed || detail >= DETAIL_LIMIT || is_text_detail(detail) != (tag & 1))
			continue;
		if (tag & 1)
			set_text_detail(details, detail, text);
		else
			set_detail(details, detail, number);
	}
}

struct window_weights window_weights(const struct event *cost)
{
	struct details details = {0};

	decode_details(cost, &details);

	u64 count = detail_amount(&details, DETAIL_WEIGHT);
	u64 time = detail_amount(&details, DETAIL_TIME_WEIGHT) ?: count;

	return (struct window_weights){(double)count / WEIGHT_UNIT, (double)time / WEIGHT_UNIT};
}
