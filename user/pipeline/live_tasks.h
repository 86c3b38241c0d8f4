/* The targets' processes and threads, as the ordered records describe them. */
#pragma once

#include "collect/table_store.h"
#include "collect/task_records.h"

/* What processes and threads have in common. */
struct live_task {
	char name[COMM_SIZE];
	bool is_announced; /* an event has given this name */
	bool has_exited;
	u64 last_seen;
};

struct live_process {
	struct live_task task;
	u64 first_seen;
	struct address_space space;
	struct published_code published;
};

struct live_thread {
	struct live_task task;
	bool is_watched; /* or we have asked for it to be */
};

struct exited_task {
	u32 id;
	bool is_process;
};

/* Zero it, and give `binaries` its search. */
struct live_tasks {
	struct map processes, threads; /* by ID */
	VEC(struct exited_task) exited;
	struct binary_set binaries;
};

void live_tasks_deinit(struct live_tasks *tasks);

/* Any record but a sample and the copy of its stack. */
void live_tasks_apply(struct live_tasks *tasks, const struct record_header *record);
/* The record's own. They are created if nothing has told of them. */
struct live_process *live_process_of(struct live_tasks *tasks, const struct record_header *record);
struct live_thread *live_thread_of(struct live_tasks *tasks, const struct record_header *record);

typedef void process_visitor(void *context, u32 pid, const struct live_process *process);
/* A task runs on after its exit is reported, so it is forgotten only once it has gone quiet. */
void live_tasks_forget_exited(struct live_tasks *tasks, u64 now, process_visitor *visit,
			      void *context);
