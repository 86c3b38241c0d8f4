/*
 * Follows the targets' mappings, threads and names, and opens each file as soon as it is mapped.
 * One thread at a time may use it. Its results are appended to a buffer as task records.
 *
 * Each watched thread has a perf event on each CPU, which the threads and processes that it starts
 * inherit. Where that would take too many, one event on each CPU reports on all tasks, and the
 * records of those that are not targets are dropped unread.
 */
#pragma once

#include "collect/programs.h"

struct task_watch;

/* `threads` is how many will be watched at the start. */
struct task_watch *task_watch_create(struct programs *programs, size_t threads,
				     struct error *error);
/* The files in its records go with it. */
void task_watch_destroy(struct task_watch *watch);

bool task_watch_add_process(struct task_watch *watch, u32 pid, struct error *error);
bool task_watch_add_thread(struct task_watch *watch, u32 tid, struct error *error);
/* Describes a process as it is now, from /proc: its code, and one thread or (with 0) all. */
void task_watch_describe(struct task_watch *watch, u32 pid, u32 tid, struct buffer *records);

/* Readable as soon as there is something to drain. */
int task_watch_descriptor(const struct task_watch *watch);
/* Returns how many records the kernel has said it lost, since the last call. */
u64 task_watch_drain(struct task_watch *watch, struct buffer *records);
