/* What the parts of the task reader share. */
#pragma once

#include "binary/pinned_futures.h"
#include "runtimes/tokio/chains.h"
#include "runtimes/tokio/tasks.h"

#define MAX_VTABLES 65536
#define MAX_HANDLE_SIZE 4096 /* of a scheduler's, which holds its list of tasks */

struct readable_kind {
	const struct task_kind *kind;
	u32 trailer_offset, scheduler_offset, id_offset;
	u32 step; /* + 1, once it has been looked for */
};

/* Addresses are the file's own. */
struct tokio_file {
	task_kind_list kinds;
	struct map by_vtable, by_poll; /* struct readable_kind, which the first owns */
	struct pointers pointers;      /* see pointers_in() */
	struct future_layouts layouts;
	struct map dyn_steps; /* by vtable: + 1 */
	struct map returns;   /* struct call_site, by address */
	struct plan places;   /* only its locations, with the keys that the hooks give them */
	bool has_types;

	/* These hold the catalog's IDs. */
	struct map frames; /* by the address of what they are made from, in our memory */
	struct chain_cache chains;
};

struct listed_task {
	u64 address, id; /* the last is tokio's own */
};

/* What the walks of one list have passed, the oldest first. */
typedef VEC(struct listed_task) task_trail;

/* A runtime's OwnedTasks, or a LocalSet's list. */
struct task_set {
	u64 address;
	u64 shards, shard_count; /* a LocalSet has none */
	u64 owner;
	bool is_certain;
	task_trail *trails; /* for each shard, or NULL */
};

/* A word on a thread's stack where the loop of a block_on has kept its return addresses. */
struct loop_slot {
	u64 address;
	u32 tid;
	u64 id; /* as of the last listing; 0 if it was not in use */
};

struct tokio_process {
	VEC(struct task_set) sets;
	VEC(struct loop_slot) slots;
	/* Tasks that have been listed, and may have ended since. */
	address_list known;
	struct map is_known;
	u64 listed_count; /* with those that have come at the same addresses */
	u64 uncounted;	  /* how many were in LocalSets, when all were last listed */
	u64 next_scan, scan_cost;
	bool has_scheduler; /* a thread is in one's code */
};

/* What all tasks begin with. */
struct task_header {
	u64 state, owner;
	struct readable_kind *kind;
};

/* reader_file.c */

bool has_tokio(const struct elf_file *file);
bool open_tokio_file(void *state, struct binary *binary, struct error *error);
void forget_tokio_ids(struct task_reading *reading);
void deinit_tokio_file(void *state);

const struct pointers *pointers_in(struct task_reading *reading);
/* 0 for NULL. */
u32 frame_for(struct task_reading *reading, const struct source_frame *source);
u32 location_of_kind(struct task_reading *reading, const struct task_kind *kind);
u32 location_of_task(struct task_reading *reading, u64 task, const struct task_kind *kind);

/* reader.c */

/* False unless there is a task at the address. */
bool read_header(struct task_reading *reading, u64 task, struct task_header *header);
/* Fills in the chain and the reason of a future that is not a task's, if it is suspended. */
void read_blocked_on_future(struct task_reading *reading, u32 step, u64 future,
			    struct task_view *view);

/* thread_stacks.c */

typedef void stack_visitor(struct task_reading *reading, void *context, u32 tid, u64 address,
			   const u64 *words, size_t count);

/* Of a thread that is running, this includes what lies below its stack pointer. */
void visit_stack(struct task_reading *reading, u32 tid, stack_visitor *visit, void *context);
bool is_thread_running(u32 pid, u32 tid);

/* task_lists.c */

/* Looks around what the words point to. `seen` is the scan's own. */
void find_task_sets(struct task_reading *reading, struct map *seen, const u64 *words, size_t count);
/* Brings `known` up to date. Returns how many lists could not be followed. */
u64 list_new_tasks(struct task_reading *reading);
void forget_listed_tasks(struct tokio_process *process);
bool is_in_a_list(struct task_reading *reading, u64 task, const struct task_header *header);

/* blocked_on.c */

void find_loop_slots(struct task_reading *reading, u32 tid, u64 address, const u64 *words,
		     size_t count);
void list_blocked_on(struct task_reading *reading, address_list *ids);
void read_blocked_on(struct task_reading *reading, u64 id, struct task_view *view);
u32 location_of_loop(struct task_reading *reading, u64 address);

/* running.c */

u32 running_task_stack(struct task_reading *reading, u32 stack);
