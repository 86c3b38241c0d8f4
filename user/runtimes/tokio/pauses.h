/* Has BPF read a task's await chain at each of its pauses, and decodes that. */
#pragma once

#include "binary/pinned_futures.h"
#include "runtimes/tokio/tasks.h"

/*
 * Gives BPF the layouts, and plans the parks. Returns the table for tasks, or -1 if there is none.
 * With `still_runs`, their hook comes before they are marked idle.
 */
i32 plan_layouts(struct hook_planning *planning, const task_kind_list *kinds, bool still_runs);
/* Appends the fetch args for the chain of a task or a future. */
void add_chain_args(struct hook *hook, struct operand address, i32 table);
/* Once the hooks have their places. */
void finish_chain_args(struct plan *plan);

/* Where the hit has no chain, the wait is counted for the task as a whole. */
void emit_pause(struct hooked_process *process, const struct probe_hit *hit,
		struct transition pause);

/* block_on.c */

/* A call by which block_on parks its thread, in the frame that has its future. */
struct park {
	u64 return_address;
	struct pinned_future future;
};

typedef VEC(struct park) park_list;

extern const struct coroutine_hooks block_on_coroutines;

void find_parks(struct hook_planning *planning, struct future_layouts *layouts, park_list *parks);
void plan_park(const struct hook_planning *planning, const struct park *park, i32 table);
