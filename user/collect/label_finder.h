/*
 * Looks into files for labels, on a thread of its own: a large file takes too long for the draining
 * thread, and the reader may be busy for longer than a new process should go unlabelled.
 */
#pragma once

#include "base/error.h"
#include "os/mapped_file.h"
#include "runtime/file_labels.h"

struct label_finder;

struct found_labels {
	u64 key; /* the mapped file's */
	char *path;
	struct file_labels labels;
};

/* It reads at most `read_limit` bytes of a file. */
struct label_finder *label_finder_create(u64 read_limit, struct error *error);
void label_finder_destroy(struct label_finder *finder);

void label_finder_ask(struct label_finder *finder, const struct mapped_file *file);
/* Readable when there are answers. */
int label_finder_descriptor(const struct label_finder *finder);
/* NULL if there is none yet. The caller destroys it. */
struct found_labels *label_finder_answer(struct label_finder *finder);
void found_labels_destroy(struct found_labels *found);
