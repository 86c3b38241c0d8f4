/*
 * A thread reader gets something from a thread's memory beside its native stack, such as an
 * interpreter's frames. A feature or an unwinder has one. It works out a layout from each mapped
 * file, and BPF gets that for each process which maps the file, in its struct thread_sources.
 *
 * Files and memory are untrusted. `detect` runs on a thread of its own, and the other callbacks on
 * the draining thread.
 *
 * To add one:
 *   1. Write the reading once, under include/abi/, so that BPF and `read_sleeper` share it.
 *   2. Give it `detect`, `install` and the wording.
 */
#pragma once

#include "abi/thread_sources.h"
#include "binary/elf_file.h"
#include "os/target_memory.h"

/* What one reader makes of one file. It starts out empty. */
struct detection {
	const struct thread_reader *reader;
	struct buffer layout;  /* the reader's own, with the file's addresses */
	struct buffer summary; /* for doctor: a line for each thing that can be read */
	char *refusal;	       /* why something that the file has cannot be read */
	bool needs_process;    /* `read_process` is to be tried */
};

/* A thread that has been asleep since before the run, so that BPF cannot read it. */
struct sleeping_thread {
	struct target_memory memory;
	struct thread_sources *sources;
	const struct sleeper_record *sleeper;
	struct sample_record *sample; /* frames may be appended to it */
	struct buffer *records;	      /* those that go ahead of it */
};

struct thread_reader {
	void (*detect)(struct detection *detection, const struct elf_file *file);
	/* For a process in which the file's addresses are `bias` higher. */
	void (*install)(struct thread_sources *sources, struct bytes layout, u64 bias);
	/* For what a process sets up as it starts. It is tried for some seconds, until true. */
	bool (*read_process)(u32 pid, struct buffer *records);
	void (*read_sleeper)(const struct sleeping_thread *thread);

	/* For notes and for doctor. */
	struct reader_wording {
		const char *what;	     /* "some processes show no ..." */
		const char *delayed;	     /* "the first 80 ms of FILE ..." */
		const char *refused[2];	     /* around FILE, and before ", as ..." */
		const char *refused_briefly; /* the same for doctor */
		const char *too_costly;	     /* the refusal of a file that is not read, or NULL */
	} wording;
};

/* The features' and then the runtimes', ended by NULL. */
const struct thread_reader *const *thread_readers(void);

#define for_each_thread_reader(each)                                                            \
	for (const struct thread_reader *const *row_ = thread_readers(), *each; (each = *row_); \
	     row_++)

/* What all readers make of a file. A zeroed one is empty. */
struct detections {
	VEC(struct detection) list;
	segment_list segments; /* the file's; empty unless some reader has a layout */
};

/* `file` may be NULL. */
void detections_init(struct detections *detections, const struct elf_file *file);
void detections_deinit(struct detections *detections);
