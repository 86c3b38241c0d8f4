/*
 * Has the thread readers look into files, on a thread of its own: a large file takes too long for
 * the draining thread, and the pipeline may be busy for longer than a new process should go unread.
 */
#pragma once

#include "base/error.h"
#include "os/mapped_file.h"
#include "process/thread_reader.h"

struct source_finder;

struct found_sources {
	u64 key; /* the mapped file's */
	char *path;
	struct detections detections;

	/* The finder's own. */
	int handle;
	struct found_sources *next;
};

/* It reads at most `read_limit` bytes of a file. */
struct source_finder *source_finder_create(u64 read_limit, struct error *error);
void source_finder_destroy(struct source_finder *finder);

void source_finder_ask(struct source_finder *finder, const struct mapped_file *file);
/* Readable when there are answers. */
int source_finder_descriptor(const struct source_finder *finder);
/* NULL if there is none yet. The caller destroys it. */
struct found_sources *source_finder_answer(struct source_finder *finder);
void found_sources_destroy(struct found_sources *found);
