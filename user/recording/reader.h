/*
 * Reads one or more recordings as a single stream of events in order of time. Memory follows the
 * distinct names and stacks, and the number of batches, but not the number of events.
 *
 * Damage never stops it: a batch that cannot be read becomes an EVENT_LOSS, and the events whose
 * names it held come with unknown ones.
 */
#pragma once

#include "base/error.h"
#include "model/catalog.h"
#include "model/event.h"
#include "model/run.h"

#define MAX_MERGED_FILES 65535

struct reader;

/* Names go into `catalog`, which must outlive the reader. */
struct reader *reader_create(struct catalog *catalog);
void reader_destroy(struct reader *reader);

/*
 * Before the first event. Takes over `fd`, which must be seekable; `name` is for errors. If it is
 * the file's path, the descriptor may be closed, and the file opened again.
 */
bool reader_add(struct reader *reader, int fd, const char *name, struct error *error);

/* The run of one file, numbered from 0 as they were added. */
struct run reader_file_run(const struct reader *reader, size_t source);

/*
 * Before the first event. From then on an event's stacks are no IDs, and the catalog gets only
 * those that reader_stack() is asked for.
 */
void reader_defer_stacks(struct reader *reader);
/* The catalog's ID for a stack of the latest event. It may be a pending stack. */
u32 reader_stack(struct reader *reader, u32 index);

/*
 * Starts over with the events from `from` to before `to` (Unix times). Earlier events that name
 * tasks or give notes still come first.
 */
void reader_seek(struct reader *reader, u64 from, u64 to);
/* Valid until the next call. NULL at the end, which comes early if the catalog is full. */
const struct event *reader_next(struct reader *reader);

struct reader_progress {
	u64 bytes_done, bytes_total; /* of the batches to be read */
	u64 batches;		     /* read so far */
	u64 unknown_events;	     /* skipped so far, as a later version's */
	u64 stray_bytes;	     /* in the files, but in no batch */
	u64 deferred_size;	     /* the most bytes that a segment's stacks have taken */
};

struct reader_progress reader_progress(const struct reader *reader);
