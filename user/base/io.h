/* Whole reads and writes on descriptors. On failure errno says why. */
#pragma once

#include "base/buffer.h"

bool write_all(int fd, const void *data, size_t size);
/* Fails with ENODATA if the file ends first. */
bool read_all_at(int fd, void *data, size_t size, u64 offset);
/* Appends the rest of the file. Fails with EFBIG past `limit` bytes. */
bool read_to_end(int fd, struct buffer *out, size_t limit);
