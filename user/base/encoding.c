#include "base/encoding.h"

#include <errno.h>

bool decode_text(struct text_decoder *decoder, struct bytes chunk, struct buffer *out)
{
	struct buffer *pending = &decoder->pending;

	if (!decoder->has_begun && has_utf16_mark(chunk))
		decoder->from_utf16 = iconv_open("UTF-8", "UTF-16");
	decoder->has_begun = true;
	buffer_append(decoder->from_utf16 ? pending : out, chunk.data, chunk.size);
	if (!pending->size)
		return true;

	size_t room = 2 * pending->size;
	char *in = (char *)pending->data, *end = (char *)buffer_reserve(out, room);
	bool is_valid = iconv(decoder->from_utf16, &in, &pending->size, &end, &room) != SIZE_MAX ||
			(errno == EINVAL && chunk.size);

	out->size = (u8 *)end - out->data;
	memmove(pending->data, in, pending->size);
	return is_valid;
}

void text_decoder_deinit(struct text_decoder *decoder)
{
	if (decoder->from_utf16)
		iconv_close(decoder->from_utf16);
	buffer_deinit(&decoder->pending);
}
