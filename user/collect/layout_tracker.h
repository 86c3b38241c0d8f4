/*
 * Gives BPF the layouts that the thread readers find, for each process as its files are mapped. BPF
 * itself passes that on to children. One thread at a time may use it.
 *
 * Files are inspected on a thread of its own: a large one takes too long for the draining thread,
 * and the pipeline may be busy for longer than a new process should go unread.
 */
#pragma once

#include "abi/thread_sources.h"
#include "collect/programs.h"
#include "collect/task_records.h"

struct layout_tracker;

/* It reads at most `read_limit` bytes of a file, and adds notes to `records`. */
struct layout_tracker *layout_tracker_create(struct programs *programs, u64 read_limit,
					     struct buffer *records, struct error *error);
void layout_tracker_destroy(struct layout_tracker *tracker);

/* Readable when it has more to do. */
int layout_tracker_descriptor(const struct layout_tracker *tracker);
/* Acts on task records, and on the files that have been inspected. */
void layout_tracker_follow(struct layout_tracker *tracker, const record_list *records);
/* Has these files inspected, so that a process which maps one need not wait for that. */
void layout_tracker_expect(struct layout_tracker *tracker, const record_list *mappings);
/* Before a run: waits a while for the files that are being inspected. */
void layout_tracker_settle(struct layout_tracker *tracker);

/* Any thread may call these. */
bool find_thread_sources(const struct programs *programs, u32 pid, struct thread_sources *sources);
void forget_thread_sources(struct programs *programs, u32 pid);
