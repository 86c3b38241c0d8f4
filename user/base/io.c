#include "base/io.h"

#include <errno.h>

bool write_all(int fd, const void *data, size_t size)
{
	for (struct bytes rest = bytes_of(data, size); rest.size;) {
		ssize_t written = TEMP_FAILURE_RETRY(write(fd, rest.data, rest.size));

		if (written < 0)
			return false;
		bytes_take(&rest, written);
	}
	return true;
}

bool read_all_at(int fd, void *data, size_t size, u64 offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = TEMP_FAILURE_RETRY(
			pread(fd, (u8 *)data + done, size - done, (off_t)(offset + done)));

		if (!got)
			errno = ENODATA;
		if (got <= 0)
			return false;
		done += got;
	}
	return true;
}

bool read_to_end(int fd, struct buffer *out, size_t limit)
{
	const size_t chunk = 16 * KIB;

	for (size_t total = 0; total <= limit;) {
		ssize_t got = TEMP_FAILURE_RETRY(read(fd, buffer_reserve(out, chunk), chunk));

		if (got <= 0)
			return !got;
		out->size += got;
		total += got;
	}
	errno = EFBIG;
	return false;
}
