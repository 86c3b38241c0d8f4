/*
 * Who is who in a stream of events. It follows the events that name processes and threads, and
 * gives each a dense index that survives the reuse of its ID. A zeroed one is empty.
 */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "model/event.h"

struct task_process {
	u64 start_time;
	u32 pid;
	u32 name;  /* string */
	u32 place; /* a label set: see place.h */
	u16 source;
};

struct task_thread {
	u32 process; /* index */
	u32 tid;
	u32 name; /* string */
};

/* A process that runs another program or moves, or a thread that is renamed, gets a new entry. */
struct tasks {
	VEC(struct task_process) processes;
	VEC(struct task_thread) threads;
	struct map process_by_pid, thread_by_tid; /* to the current index + 1 */
};

void tasks_observe(struct tasks *tasks, const struct event *event);
/* The index of the event's thread. One that no event has named gets an entry without a name. */
u32 tasks_thread_of(struct tasks *tasks, const struct event *event);
/* Makes `peer` the same event, as if it were its peer's. False if no event has named that. */
bool tasks_find_peer(const struct tasks *tasks, const struct event *event, struct event *peer);
void tasks_deinit(struct tasks *tasks);

static inline const struct task_process *tasks_process_of(const struct tasks *tasks, u32 thread)
{
	return &tasks->processes.items[tasks->threads.items[thread].process];
}
