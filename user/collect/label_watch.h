/*
 * Tells BPF where each process keeps its labels, as its files are mapped. BPF itself passes that on
 * to children. One thread at a time may use it.
 */
#pragma once

#include "abi/labels.h"
#include "collect/programs.h"
#include "collect/task_records.h"

struct label_watch;

/* It adds notes to `records`. */
struct label_watch *label_watch_create(struct programs *programs, u64 read_limit,
				       struct buffer *records, struct error *error);
void label_watch_destroy(struct label_watch *watch);

/* Readable when it has more to do. */
int label_watch_descriptor(const struct label_watch *watch);
/* Acts on task records, and on the files that have been looked into. */
void label_watch_follow(struct label_watch *watch, const record_list *records);
/* Before a run: waits a while for the files that it has been told of. */
void label_watch_settle(struct label_watch *watch);

/* Any thread may call these. */
bool find_label_sources(const struct programs *programs, u32 pid, struct label_sources *sources);
void forget_label_sources(struct programs *programs, u32 pid);
