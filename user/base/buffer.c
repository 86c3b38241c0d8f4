#include "base/buffer.h"

#define USUAL_ROOM 64

void buffer_format(struct buffer *buffer, const char *format, ...)
{
	for (size_t room = USUAL_ROOM;;) {
		va_list args;
		int size;

		va_start(args, format);
		size = vsnprintf((char *)buffer_reserve(buffer, room), room, format, args);
		va_end(args);
		if (size < 0)
			return;
		if ((size_t)size < room) {
			buffer->size += size;
			return;
		}
		room = (size_t)size + 1;
	}
}
