/* An allocation, and the events that report it. Each event stands alone. */
#pragma once

#include "features/heap/events.h"

struct allocation_origin {
	u32 stack, labels, tid;
	u32 text;  /* its type or its pool */
	u32 flags; /* enum allocation_flag */
};

struct allocation {
	u64 time, address, size;
	double scale; /* how many it stands for; 0 if only itself */
	struct allocation_origin origin;
};

struct freeing {
	u64 time;
	u32 tid;
	enum free_cause cause;
};

struct allocation_output {
	/* The event lacks its PID and its payload. */
	void (*emit)(void *context, struct event *event, const struct details *details);
	void *context;
};

static inline struct event event_of_origin(const struct allocation_origin *origin, u64 size)
{
	return (struct event){.value = size,
			      .kind = EVENT_ALLOCATION,
			      .flags = origin->flags,
			      .tid = origin->tid,
			      .stack = origin->stack,
			      .labels = origin->labels,
			      .text = origin->text};
}

void emit_allocation(struct allocation_output output, const struct allocation *alloc);
void emit_free(struct allocation_output output, const struct allocation *alloc, struct freeing at,
	       u64 gc_cycles);

/* The chance that sampling by bytes takes an allocation of that size. */
double sampling_chance(u64 size, u64 mean_bytes);
/* From 0 to below 1, and the same for the same moment. */
double chance_at(u64 time);
