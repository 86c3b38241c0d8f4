/* The kinds of task in a program that uses tokio. Each has a vtable, to which its tasks point. */
#pragma once

#include "features/coroutines/hooks.h"
#include "planner/callers.h"
#include "planner/plan.h"

#define VTABLE_ID_OFFSET 72
#define OF_FUTURE (1ULL << 59)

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
	VEC(struct spawn_site) sites; /* looked for only if the type has no source location */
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

/* A function's name less its generics: "a::B::f" for "<a::B<T>>::f::<U>". The caller frees it. */
char *rust_path_at(const struct binary *binary, u64 address);
/* Names the future that this part of block_on polls. The function's address is its key. */
void add_blocked_on_location(struct plan *plan, struct binary *binary, u64 function);
/* Names each type that a `dyn Future` can have. The key is its vtable with OF_FUTURE. */
void add_boxed_future_locations(struct plan *plan, struct binary *binary);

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
