/*
 * Writes a run into a directory, as one recording after another. It never fails: while the disk
 * refuses, it counts what is lost, and tries again now and then.
 */
#pragma once

#include "analysis/results.h"
#include "daemon/stats.h"
#include "model/sink.h"
#include "options/daemon.h"

struct journal {
	struct sink sink;
	const struct daemon_options *options;
	struct results *results;
	struct daemon_stats *stats;
	int directory;

	struct run run; /* of the open file, or of the last */
	struct output_file *file;
	struct sink *writer; /* NULL if none is open */
	u64 unwritten;	     /* events, that no file has recorded as lost yet */
	u64 retry_at;
	u64 files; /* that it has begun */
};

/* The results must have their start. The stream that takes its sink frees it. */
struct journal *journal_create(const struct daemon_options *options, int directory,
			       struct results *results, struct daemon_stats *stats);

void journal_end_window(struct journal *journal, u64 time);
/* Whether the file would be too old by `time`, or is too large. */
bool journal_is_due(const struct journal *journal, u64 time);
/* Between the two, the results' names and tasks may change. */
void journal_close(struct journal *journal, u64 time);
void journal_open(struct journal *journal, u64 time);
