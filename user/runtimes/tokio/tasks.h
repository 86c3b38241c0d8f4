/* The kinds of task in a program that uses tokio. Each has a vtable, to which its tasks point. */
#pragma once

#include "abi/tokio.h"
#include "features/coroutines/hooks.h"
#include "planner/callers.h"
#include "planner/plan.h"

#define PATH_IN_PANICS "/src/runtime/task/state.rs"
#define BLOCK_ON_PREFIX "block_on<" /* of its names in DWARF */
#define NOTE_WITHOUT_TYPES                                                                     \
	"where its tokio tasks wait is not known; for their await chains, build with debug = " \
	"true "                                                                                \
	"in Cargo's profile"

/* In the vtable of a `dyn Future`. */
#define FUTURE_SIZE 8
#define FUTURE_ALIGNMENT 16
#define FUTURE_POLL 24

/* Flags in the keys of a plan's locations. */
#define OF_FUTURE (1ULL << 59)
#define OF_STEP (1ULL << 58)
#define OF_SPAWNER (1ULL << 57)

struct spawn_site {
	u64 insn_end; /* of the instruction that passes the source location to tokio */
	char *name, *file;
	u32 line;
};

struct task_kind {
	u64 vtable, poll;
	struct callers users; /* its references are where such tasks are made */
	char *name, *file;
	u32 line;
	VEC(struct spawn_site) sites;
	struct source_frame spawner; /* the call that spawns all of them, unless it has others */
	bool has_other_spawners;
	bool is_dynamic; /* its future has a `dyn Future` within it, so it stands for many */
	u32 box_offset;	 /* in a task that is only that, of the pointer to its future's vtable */
	bool is_named;	 /* for its async function, and not only for where it is spawned */
	bool is_ignored; /* it is, or may be, one of the scheduler's own threads */
};

typedef VEC(struct task_kind) task_kind_list;

/* `polls` has the address of each instance of tokio's raw::poll. */
void find_task_kinds(struct binary *binary, const struct map *polls, task_kind_list *kinds);
/* Whether its tasks are named by which of its sites has spawned them. */
bool has_several_spawn_sites(const struct task_kind *kind);
void task_kinds_deinit(task_kind_list *kinds);

static inline const struct source_frame *sole_spawner(const struct task_kind *kind)
{
	return kind->spawner.file && !kind->has_other_spawners ? &kind->spawner : NULL;
}

/* In place: "a::B::f" from "<a::B<T>>::f::<U>". */
char *drop_generics(char *name);
/* An async function's is a closure within it. Returns its length without that, or else 0. */
size_t length_of_poll(const char *name);
/* A function's name less its generics. The caller frees it. */
char *rust_path_at(const struct binary *binary, u64 address);
/* Names the future that block_on polls at that address, which is its key. */
void add_blocked_on_location(struct plan *plan, struct binary *binary, u64 address);
/* Appends those that may be of a `dyn Future`. */
void find_future_vtables(const struct binary *binary, const struct pointers *pointers,
			 address_list *vtables);
/* Names the type behind a `dyn Future`. The key is its vtable with OF_FUTURE. */
void add_boxed_future_location(struct plan *plan, struct binary *binary, u64 vtable, u64 poll);

/* Of the future in a thread's block_on, within so many others. It is odd, so it is no task's. */
static inline u64 blocked_on_id(u32 tid, u32 depth)
{
	return pair_key(tid, depth << 1 | 1);
}

static inline bool is_blocked_on(u64 id)
{
	return id & 1;
}

/* What the hooks of tasks and of block_on know about a thread. */
struct tokio_thread {
	u32 spawned_at;	      /* the location for the next task that it creates */
	bool has_raised;      /* in its current run */
	u64 caught_panic;     /* the payload of the last */
	VEC(u64) blocked_on;  /* the futures in block_on, the innermost last */
	size_t unwound_count; /* of those, how many there were at a panic that is not yet caught */
	bool has_called_block_on;
};

struct tokio_thread *tokio_thread_of(struct hooked_process *process, const struct probe_hit *hit);
