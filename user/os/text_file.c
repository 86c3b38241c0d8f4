#include "os/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>

#include "base/io.h"

static bool convert_utf16(struct buffer *text)
{
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	struct buffer converted = {0};
	size_t left = text->size, room = 2 * text->size;
	char *in = (char *)text->data, *out = (char *)buffer_reserve(&converted, room);
	bool is_whole = (intptr_t)converter != -1 &&
			iconv(converter, &in, &left, &out, &room) != (size_t)-1;

	if ((intptr_t)converter != -1)
		iconv_close(converter);
	converted.size = (u8 *)out - converted.data;
	buffer_deinit(text);
	*text = converted;
	return is_whole;
}

static void unify_line_ends(struct buffer *text, size_t first)
{
	size_t kept = 0;

	for (size_t i = first; i < text->size; i++)
		if (text->data[i] != '\r' || i + 1 == text->size || text->data[i + 1] != '\n')
			text->data[kept++] = text->data[i] == '\r' ? '\n' : text->data[i];
	text->size = kept;
}

char *read_text_file(const char *path, struct buffer *storage, struct error *error)
{
	auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	storage->size = 0;
	if (fd < 0 || !read_to_end(fd, storage, MAX_TEXT_FILE_SIZE)) {
		if (errno == EFBIG)
			error_set(error,
				  "%s is larger than 1 MiB, so it is not the file that was meant",
				  path);
		else
			error_errno(error, "cannot read %s", path);
		return NULL;
	}

	struct bytes start = buffer_bytes(storage);
	bool is_utf16 =
		bytes_start_with(start, "\xff\xfe", 2) || bytes_start_with(start, "\xfe\xff", 2);
	size_t mark_size = bytes_start_with(start, "\xef\xbb\xbf", 3) ? 3 : 0;

	if ((is_utf16 && !convert_utf16(storage)) ||
	    strlen(buffer_string(storage)) != storage->size) {
		error_set(error, "%s is not text; save it as UTF-8", path);
		return NULL;
	}
	unify_line_ends(storage, mark_size);
	return buffer_string(storage);
}
