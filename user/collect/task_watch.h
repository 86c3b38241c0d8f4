/*
 * Follows the targets' mappings, threads, names and places, and opens each file as soon as it is
 * mapped. One thread at a time may use it. Its results are appended to a buffer as task records.
 * Records of processes that are not targets are dropped unread.
 *
 * Each watched thread has a perf event on each CPU, which the threads and processes that it starts
 * inherit. Where that would take too many, one event on each CPU reports on all tasks.
 */
#pragma once

#include "collect/programs.h"
#include "collect/task_records.h"

struct task_watch;

/* `threads` is how many will be watched at the start. */
struct task_watch *task_watch_create(struct programs *programs, size_t threads,
				     struct buffer *records, struct error *error);
/* The files and places in its records go with it. */
void task_watch_destroy(struct task_watch *watch);
struct file_registry *task_watch_files(struct task_watch *watch);

bool task_watch_add_process(struct task_watch *watch, u32 pid, struct error *error);
/* Also describes it. */
void task_watch_add_thread(struct task_watch *watch, u32 pid, u32 tid);
/* Describes a process as it is now, from /proc: its code, and one thread or (with 0) all. */
void task_watch_describe(struct task_watch *watch, u32 pid, u32 tid);
void task_watch_describe_all(struct task_watch *watch);
/* Records where a process runs now, as of `time`. */
void task_watch_locate(struct task_watch *watch, u32 pid, u64 time);

/* Readable as soon as there is something to drain. */
int task_watch_descriptor(const struct task_watch *watch);
/* Returns how many records the kernel has said it lost, since the last call. */
u64 task_watch_drain(struct task_watch *watch);
/* After CPUs have gone on or off line, and a drain. */
void task_watch_follow_cpus(struct task_watch *watch);
