/*
 * The catalog's entries within a segment. Each is written once, when an event first needs it, and
 * gets the segment's next ID of its kind.
 */
#pragma once

#include "model/catalog.h"
#include "recording/layout.h"

typedef VEC(u32) id_table;

/* A zeroed one, given a catalog, begins a segment. */
struct definition_writer {
	const struct catalog *catalog;
	id_table local_ids[DEFINITION_KINDS]; /* by the catalog's ID; 0 if not written */
	u32 counts[DEFINITION_KINDS];
	struct buffer pending[DEFINITION_KINDS]; /* not in a batch yet */
	u32 pending_counts[DEFINITION_KINDS];
	struct frame previous_frame; /* within a section, each is coded against the one before */
	u32 previous_stack_frame;
};

u32 define_string(struct definition_writer *writer, u32 id);
u32 define_stack(struct definition_writer *writer, u32 id);
u32 define_labels(struct definition_writer *writer, u32 id);
/* Appends the pending entries as sections. */
void definition_writer_flush(struct definition_writer *writer, struct buffer *out);
void definition_writer_deinit(struct definition_writer *writer);

/* A segment's stacks, kept out of the catalog until an event is wanted that has one. */
struct deferred_stacks {
	u32 users;
	VEC(struct deferred_stack {
		u32 caller; /* an index here */
		u32 frame;
		u32 id; /* in the catalog, or 0 */
	}) list;
};

/* The catalog's ID for the one at that index. It may be a pending stack. */
u32 deferred_stack_id(struct deferred_stacks *stacks, struct catalog *catalog, u32 index);
/* The last user frees them. It takes NULL. */
void deferred_stacks_release(struct deferred_stacks *stacks);

/* A zeroed one, given a catalog, begins a segment. */
struct definition_reader {
	struct catalog *catalog;
	struct deferred_stacks *deferred; /* if there are any, stacks' IDs are indexes in these */
	id_table catalog_ids[DEFINITION_KINDS]; /* by the segment's ID, less 1 */
	/* Those after a damaged batch, by (kind, ID). A gap takes no room, so may be any size. */
	struct map ids_after_gap;
	u32 last_ids[DEFINITION_KINDS];
};

/* Before the segment's first definitions. It lasts until the reader is deinitialized. */
void definition_reader_defer_stacks(struct definition_reader *reader);
/* False if the section is malformed. What came before the fault is kept. */
bool read_definitions(struct definition_reader *reader, enum section_kind kind, struct bytes in);
void definition_reader_deinit(struct definition_reader *reader);

u32 defined_id_after_gap(const struct definition_reader *reader, enum section_kind kind, u64 id);

/* The catalog's ID for one of the segment's. Those that were never defined are unknown. */
static inline u32 defined_id(const struct definition_reader *reader, enum section_kind kind, u64 id)
{
	const id_table *ids = &reader->catalog_ids[kind];

	if (id - 1 < ids->count)
		return ids->items[id - 1];
	return id ? defined_id_after_gap(reader, kind, id) : 0;
}
