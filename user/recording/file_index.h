/* Where a recording's batches are and what time each covers, from their headers alone. */
#pragma once

#include "recording/header.h"

struct batch_entry {
	u64 offset; /* of its stored bytes */
	struct batch_header header;
};

struct file_index {
	int fd;
	struct header header; /* its run has its end, and says what is missing */
	VEC(struct batch_entry) batches;
	u64 stray_size; /* of what follows the last batch, and is not read */
};

/* Takes over `fd`, which must be seekable. Call file_index_deinit() even if this fails. */
bool file_index_init(struct file_index *index, int fd, struct catalog *catalog,
		     struct error *error);
void file_index_deinit(struct file_index *index);
