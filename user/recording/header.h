/* The start of a recording: what it is, and the facts of its run. */
#pragma once

#include "base/error.h"
#include "model/catalog.h"
#include "model/run.h"
#include "recording/layout.h"

/* Appends the header, and returns its checksum. */
u32 header_write(struct buffer *out, const struct run *run, const struct catalog *catalog);

struct header {
	struct run run; /* all but its end */
	u64 size;
	u32 checksum;
};

/* `start` is the file's first MAX_HEADER_SIZE bytes, or all of it. Errors lack the file's name. */
bool header_read(struct bytes start, struct catalog *catalog, struct header *header,
		 struct error *error);

u32 checksum_of(u32 before, const void *data, size_t size);
