/* Text files are UTF-8, or UTF-16 if they begin with its byte order mark, as Windows saves them. */
#pragma once

#include <iconv.h>

#include "base/buffer.h"

/* A zeroed one is at the start of a file. */
struct text_decoder {
	iconv_t from_utf16; /* NULL for UTF-8 */
	bool has_begun;
	struct buffer pending; /* the start of a character that the next chunk ends */
};

static inline bool has_utf16_mark(struct bytes start)
{
	return bytes_start_with(start, "\xff\xfe", 2) || bytes_start_with(start, "\xfe\xff", 2);
}

/* Appends the file's next chunk as UTF-8. An empty one is its end. False if it is bad UTF-16. */
bool decode_text(struct text_decoder *decoder, struct bytes chunk, struct buffer *out);
void text_decoder_deinit(struct text_decoder *decoder);
