/*
 * The code in one process, at the time that the stream of events has reached. The kernel reports
 * new mappings but not removed ones, so a mapping stays until another takes its place.
 */
#pragma once

#include "process/binary.h"

struct mapping {
	u64 start, end;
	u64 offset;	       /* in the file */
	struct binary *binary; /* NULL for memory without a file, such as a JIT's */
};

/* Where some code took the place of other code. */
struct replacement {
	u64 start, end;
	u64 time;
};

#define REMEMBERED_REPLACEMENTS 16

/* A zeroed one is empty. */
struct address_space {
	VEC(struct mapping) mappings;				  /* sorted, and not overlapping */
	struct replacement replacements[REMEMBERED_REPLACEMENTS]; /* a ring */
	size_t replacement_count;
};

void address_space_map(struct address_space *space, struct mapping mapping, u64 time);
void address_space_clear(struct address_space *space, u64 time);
void address_space_copy(struct address_space *space, const struct address_space *from);
void address_space_deinit(struct address_space *space);

const struct mapping *address_space_find(const struct address_space *space, u64 address);
/* Whether the code at `address` may have been replaced after `time`. */
bool address_space_replaced_since(const struct address_space *space, u64 address, u64 time);

/* Loads the mapping's binary. False if it has none, or none that describes this memory. */
bool mapping_file_address(const struct mapping *mapping, u64 address, u64 *file_address);

static inline bool mapping_is_trampolines(const struct mapping *mapping)
{
	return mapping && mapping->binary && mapping->binary->source->is_trampolines;
}
