/*
 * Writes a stream of events as a recording. Whole batches reach the file as the run goes, so
 * whatever ends the run, the file reads up to then.
 */
#pragma once

#include "model/catalog.h"
#include "model/run.h"
#include "model/sink.h"
#include "model/tasks.h"
#include "os/output_file.h"

/*
 * All that is passed must outlive the sink. `run` must have its start by the first event or tick,
 * and `tasks` must have observed each event before the sink takes it.
 */
struct sink *recording_writer_create(struct output_file *file, const struct catalog *catalog,
				     const struct run *run, struct tasks *tasks);

/* As a flush, and marks the batch. */
bool recording_writer_end_window(struct sink *sink, u64 time, struct error *error);

struct writer_progress {
	u64 size;      /* of the whole batches in the file */
	u64 unwritten; /* events of threads that are in none of them */
};

struct writer_progress recording_writer_progress(const struct sink *sink);
