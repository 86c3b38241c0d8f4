/* The targets' processes and threads, as the ordered records describe them. */
#pragma once

#include "collect/table_store.h"
#include "collect/task_records.h"
#include "pipeline/sample_stack.h"

/* What processes and threads have in common. */
struct live_task {
	char name[COMM_SIZE];
	u32 given_name;	    /* a string that the program gave, which stands in its place */
	bool is_announced;  /* an event has given this name */
	bool was_announced; /* or an earlier one */
	bool has_exited;
	u64 last_seen;
};

/* A file's code, over which memory has been mapped that may yet get a copy of it. */
struct displaced_code {
	struct mapping mapping;
	u64 since;
};

typedef VEC(struct displaced_code) displaced_list;

struct live_process {
	struct live_task task;
	u64 first_seen, exec_at;
	struct address_space space;
	displaced_list displaced;
	struct published_code published;
	struct jit_files *jit_files; /* NULL until it has run generated code */
	const struct place *place;   /* NULL if unknown */
	struct map shared_stacks;    /* by BPF's ID: the flags and the stack, as a pair */
	bool is_joining;	     /* it is about to be described */
	bool is_verified;	     /* it was there, and since then no record has been lost */
};

struct live_thread {
	struct live_task task;
	u32 pid;
	bool is_watched; /* or we have asked for it to be */
};

struct exited_task {
	u32 id;
	bool is_process;
};

typedef void task_state_destructor(void *state);

struct task_part {
	size_t offset;
	task_state_destructor *deinit;
};

/* Decoders' state for a process or a thread follows the core's struct, in one allocation. */
struct state_layout {
	size_t size;
	VEC(struct task_part) parts;
};

struct live_tasks {
	struct programs *programs;
	struct state_layout process_layout, thread_layout;
	struct table_store *tables;    /* NULL if BPF does not unwind */
	struct map processes, threads; /* by ID */
	VEC(struct exited_task) exited;
	struct binary_set binaries;
	bool has_displaced_code; /* some process may have */
	bool publishes_at_once;
	bool has_orphans; /* threads may be left whose process has been forgotten */
};

void live_tasks_deinit(struct live_tasks *tasks);
/* Before there is any task. Returns the offset of the state. `deinit` may be NULL. */
size_t live_tasks_reserve(struct state_layout *layout, size_t size, task_state_destructor *deinit);

/*
 * Gives BPF these files' tables now, and later ones as they are mapped. Probes can take stacks so
 * fast that the copies would fill the ring before the first had asked for its table.
 */
void live_tasks_prepare(struct live_tasks *tasks, const record_list *records, bool are_in_place);
/* For a record that describes tasks or their mappings. It ignores any other. */
void live_tasks_apply(struct live_tasks *tasks, const struct record_header *record);
void live_tasks_map(struct live_tasks *tasks, const struct mapping_record *record);
/* Loads the tables of all that the record's process maps, and gives them to BPF. */
void live_tasks_publish(struct live_tasks *tasks, const struct record_header *record,
			const struct address_space *space);
/* Call it for each batch. */
void live_tasks_look_for_copies(struct live_tasks *tasks, u64 now);
/* The record's own. They are created if no record has described them. */
struct live_process *live_process_of(struct live_tasks *tasks, const struct record_header *record);
struct live_thread *live_thread_of(struct live_tasks *tasks, const struct record_header *record);

typedef void process_visitor(void *context, u32 pid, const struct live_process *process);
/* A task runs on after its exit is reported, so it is forgotten only once it has gone quiet. */
void live_tasks_forget_exited(struct live_tasks *tasks, u64 now, process_visitor *visit,
			      void *context);
/* Each is named again with its next event. */
void live_tasks_unannounce(struct live_tasks *tasks);
/* Records have been lost, and some may have been exits. */
void live_tasks_unverify(struct live_tasks *tasks);
/* Call it now and then. */
void live_tasks_find_lost_exits(struct live_tasks *tasks);
