/*
 * Gives BPF the unwind tables, and tells it which code of a process each one describes.
 *
 * Tables are packed into a few large arrays (slabs) that we have mapped, since adding an array to a
 * map of maps blocks for tens of milliseconds, while writing to a mapped one costs nothing.
 */
#pragma once

#include "collect/programs.h"
#include "process/address_space.h"

/* Past this, user space unwinds through the files that did not fit. */
#define MAX_TABLE_MEMORY (256 * MIB)

struct table_store;

/* What BPF was last told about a process. Zero it for a new one. */
struct published_code {
	u64 as_of;
	u64 digest;
};

struct table_store *table_store_create(struct programs *programs);
/* Destroy the binaries first, or stop using them: their tables have moved here. */
void table_store_destroy(struct table_store *store);

/*
 * Publishes the tables of the loaded binaries in `space`, which is the process as it was at `time`.
 * Does nothing if BPF knows all that, or if the process has changed again since.
 */
void table_store_publish(struct table_store *store, u32 pid, const struct address_space *space,
			 u64 time, struct published_code *published);
