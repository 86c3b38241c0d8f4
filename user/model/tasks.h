/*
 * Who is who in a stream of events. It follows the events that name processes and threads, and
 * gives each a dense index that survives the reuse of its ID. A zeroed one is empty.
 */
#pragma once

#include "base/units.h"
#include "model/event.h"
#include "model/place.h"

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

/* The keys such as @pid, by which samples are selected and grouped as if by labels. */
enum task_key {
	KEY_PID,
	KEY_COMM,
	KEY_THREAD,
	KEY_TID,
	KEY_PLACE, /* and on, one for each enum place_key */
	TASK_KEY_LIMIT = KEY_PLACE + PLACE_KEY_LIMIT,
};

#define TASK_KEYS_IN_WORDS                                                                   \
	"@pid, @comm, @thread, @tid, @container, @container_id, @pod, @namespace, @unit or " \
	"@cgroup"

/* Ended by NULL. */
extern const char *const task_key_names[];

/* TASK_KEY_LIMIT for any other, which is a label of the program's. */
enum task_key task_key_named(const char *name);
/* "" if it is unknown. A number is written to `storage`. */
const char *task_key_value(const struct tasks *tasks, const struct catalog *catalog, u32 thread,
			   enum task_key key, struct caption *storage);
