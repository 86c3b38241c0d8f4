/* The targets' processes and threads, as the ordered records describe them. */
#pragma once

#include "collect/table_store.h"
#include "collect/task_records.h"
#include "features/cpu/saturation.h"
#include "pipeline/live_code.h"
#include "pipeline/sample_stack.h"
#include "runtimes/otel/context.h"

/* What processes and threads have in common. */
struct live_task {
	char name[COMM_SIZE];
	u32 given_name;	    /* a string, by PROFBPF_THREAD_NAME, that stands in its place */
	bool is_announced;  /* an event has given this name */
	bool was_announced; /* or an earlier one */
	bool has_exited;
	u64 last_seen;
};

struct live_process {
	struct live_task task;
	u64 first_seen, exec_at;
	struct address_space space;
	displaced_list displaced;
	struct published_code published;
	struct process_naming naming;
	const struct place *place; /* NULL if unknown */
	struct map shared_stacks;  /* by BPF's ID: the flags and the stack, as a pair */
	struct otel_keys otel_keys;
	u64 otel_keys_due; /* events from before this cannot have newer keys */
	bool is_joining;   /* it is about to be described */
	bool is_verified;  /* it was there, and since then no record has been lost */
};

/* A long wait is reported many times, each time from its start. */
struct thread_waiting {
	u64 since, counted_until, throttled_ns;
	u16 phase;
	bool goes_on;
	u64 stack_id; /* of the last stack that was the thread's alone */
	struct named_stack stack;
};

/* Labels that BPF sends once, and then refers to. */
struct sent_labels {
	u64 id;
	struct buffer record; /* until they are needed */
	u32 set;
};

struct thread_labels {
	u64 sampled_at;
	u32 of_sample; /* a label set */
	struct sent_labels of_waits, of_probes;
};

/* The callers of the traced call that ended then. */
struct probe_stack {
	u64 time, level;
	struct named_stack named;
};

struct live_thread {
	struct live_task task;
	u32 pid;
	bool is_watched; /* or we have asked for it to be */
	struct thread_waiting waiting;
	struct thread_labels labels;
	struct utilization utilization;
	struct probe_stack probe_stack;
	struct probe_stack heap_stack; /* the last that was its alone; the time is its ID */
};

struct exited_task {
	u32 id;
	bool is_process;
};

/* Zero it, and give it the first two members and the binaries' search. */
struct live_tasks {
	struct programs *programs;
	struct table_store *tables;    /* NULL if BPF does not unwind */
	struct map processes, threads; /* by ID */
	VEC(struct exited_task) exited;
	struct binary_set binaries;
	bool has_displaced_code; /* some process may have */
	bool publishes_at_once;
	bool has_orphans; /* threads may be left whose process has been forgotten */
};

void live_tasks_deinit(struct live_tasks *tasks);

/*
 * Gives BPF these files' tables now, and later ones as they are mapped. Probes can take stacks so
 * fast that the copies would fill the ring before the first had asked for its table.
 */
void live_tasks_prepare(struct live_tasks *tasks, const record_list *records, bool are_in_place);
/* Any record that tells of tasks, and not of their time. */
void live_tasks_apply(struct live_tasks *tasks, const struct record_header *record);
/* Call it for each batch. */
void live_tasks_look_for_copies(struct live_tasks *tasks, u64 now);
/* The record's own. They are created if nothing has told of them. */
struct live_process *live_process_of(struct live_tasks *tasks, const struct record_header *record);
struct live_thread *live_thread_of(struct live_tasks *tasks, const struct record_header *record);

typedef void process_visitor(void *context, u32 pid, const struct live_process *process);
/* A task runs on after its exit is reported, so it is forgotten only once it has gone quiet. */
void live_tasks_forget_exited(struct live_tasks *tasks, u64 now, process_visitor *visit,
			      void *context);
/* Each is named again with its next event. */
void live_tasks_unannounce(struct live_tasks *tasks);
/* Makes the IDs that they hold those of another catalog. */
void live_tasks_move(struct live_tasks *tasks, struct catalog *catalog, const struct catalog *old);
/* Records have been lost, and some may have told of exits. */
void live_tasks_doubt(struct live_tasks *tasks);
/* Call it now and then. */
void live_tasks_find_lost_exits(struct live_tasks *tasks);
