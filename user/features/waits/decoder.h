/* Turns records of waits into events: finds their stacks and wakers, and counts no moment twice. */
#pragma once

#include "pipeline/kernel_context.h"
#include "pipeline/shared_stacks.h"

/* A zeroed one, given its first two members, is empty. */
struct live_waits {
	struct namer *namer;
	struct shared_stacks *stacks;
	struct map waker_contexts; /* an enum kernel_context, by the ID of the stack */
};

void live_waits_deinit(struct live_waits *waits);

/* For a RECORD_WAIT_STACK that has been named. It closes the catalog's draft. */
void live_waits_add_stack(struct live_waits *waits, struct live_process *process,
			  struct live_thread *thread, u64 id, struct named_stack stack);
void live_waits_add_waker(struct live_waits *waits, const struct sample_record *stack);

/* The event lacks its task, and its time is monotonic. */
typedef void wait_visitor(void *context, const struct wait_record *record, struct event *wait);
void live_waits_take(struct live_waits *waits, struct live_process *process,
		     struct live_thread *thread, const struct wait_record *record,
		     wait_visitor *visit, void *context);
