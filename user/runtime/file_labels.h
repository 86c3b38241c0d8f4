/* Which of a file's thread-local variables lead to labels. */
#pragma once

#include "binary/thread_locals.h"

/* A zeroed one has none. */
struct file_labels {
	VEC(struct label_source) sources; /* their addresses are the file's own */
	segment_list segments;
	char *refusal; /* why labels that it has cannot be read, or NULL */
};

void file_labels_init(struct file_labels *labels, const struct elf_file *file);
void file_labels_deinit(struct file_labels *labels);

/* One for each kind of runtime, in a file of its own. */
void find_go_labels(struct file_labels *labels, const struct elf_file *file);
void find_native_labels(struct file_labels *labels, const struct elf_file *file);
