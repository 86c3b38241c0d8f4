/*
 * Gives BPF the unwind tables, and the ranges of code in each process that they describe.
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

/* What was last published about a process. Zero it for a new one. */
struct published_code {
	u64 as_of;
	u64 digest;
};

/* `max_memory` is that of the whole run, or 0. */
struct table_store *table_store_create(struct programs *programs, u64 max_memory);
/* Destroy the binaries first, or stop using them: their tables have moved here. */
void table_store_destroy(struct table_store *store);

/* Moves a table in ahead of its first use, which may then not block. */
void table_store_admit(struct table_store *store, struct unwind_table *table);
/*
 * Publishes the tables of the loaded binaries in `space`, which is the process as it was at `time`.
 * Does nothing if BPF knows all that, or if the process has changed again since.
 */
void table_store_publish(struct table_store *store, u32 pid, const struct address_space *space,
			 u64 time, struct published_code *published);
/* Takes that back, so that BPF hands the process's stacks over. */
void table_store_withdraw(struct table_store *store, u32 pid, struct published_code *published);
/* Frees a table's room, before it is deinitialized. No process that is published may use it. */
void table_store_evict(struct table_store *store, const struct unwind_table *table);
/* What the tables and lists take in the kernel. */
size_t table_store_memory(const struct table_store *store);
