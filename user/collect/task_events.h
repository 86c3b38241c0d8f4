/*
 * The perf events that report on tasks' mappings, forks and names, and the rings that they fill.
 *
 * Each watched thread has an event on each CPU, which the threads and processes that it starts
 * inherit. Where that would take too many, one event on each CPU reports on all tasks.
 */
#pragma once

#include "base/error.h"
#include "os/perf_event.h"
#include "os/procfs.h"

struct task_ring {
	u32 cpu;
	int owner; /* an event that outlives the targets, so that the ring does */
	struct perf_ring ring;
};

struct task_events {
	bool is_host_wide;
	int poller; /* readable as soon as a ring has something */
	VEC(struct task_ring) rings;
	VEC(int) events; /* of single threads */
	size_t max_events, prune_at, ring_size;
};

/*
 * `threads` is how many will be watched at the start. Call task_events_deinit() even if it fails.
 */
bool task_events_init(struct task_events *events, size_t threads, struct error *error);
void task_events_deinit(struct task_events *events);

/* These watch on the rings from `first_ring` on. */
bool task_events_add_thread(struct task_events *events, u32 tid, size_t first_ring,
			    struct error *error);
bool task_events_add_process(struct task_events *events, u32 pid, size_t first_ring,
			     struct error *error);

/*
 * After CPUs have gone on or off line. Drain the rings first. Returns the first of the rings that
 * are new, on which no thread is watched yet.
 */
size_t task_events_follow_cpus(struct task_events *events);
