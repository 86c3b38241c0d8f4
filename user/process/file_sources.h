/* What a file gives to read of threads: variables that lead to labels, and Python's frames. */
#pragma once

#include "abi/python.h"
#include "binary/thread_locals.h"

/* A zeroed one has none. */
struct file_sources {
	VEC(struct label_source) labels; /* all addresses are the file's own */
	struct python_source python;
	segment_list segments;
	char *label_refusal, *python_refusal; /* why what it has cannot be read, or NULL */
};

void file_sources_init(struct file_sources *sources, const struct elf_file *file);
void file_sources_deinit(struct file_sources *sources);

static inline bool has_sources(const struct file_sources *sources)
{
	return sources->labels.count || sources->python.minor;
}

/* One for each kind of runtime, in a file of its own. */
void find_go_labels(struct file_sources *sources, const struct elf_file *file);
void find_native_labels(struct file_sources *sources, const struct elf_file *file);
void find_python(struct file_sources *sources, const struct elf_file *file);
